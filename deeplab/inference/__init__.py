"""The one path from a photo to a prediction."""
