"""From a config to a model: reading it, checking it, and building what it describes."""
