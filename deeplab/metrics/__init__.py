"""Scores of predictions against the truth, accumulated image by image on the host."""
