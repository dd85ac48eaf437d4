"""A job of `deeplab train`: its data, its weights, its modes and what it writes."""
