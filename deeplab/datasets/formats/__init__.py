"""One reader for each way of storing labels beside photos."""
