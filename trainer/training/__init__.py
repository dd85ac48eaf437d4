"""One training step, its optimizers, and the loop that launches it."""
