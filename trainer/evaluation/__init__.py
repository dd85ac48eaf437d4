"""The evaluation loop, and the scores of each image and of all."""
