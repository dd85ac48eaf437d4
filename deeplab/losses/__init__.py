"""Losses: pure functions that give one float32 value per image."""
