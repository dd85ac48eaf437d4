"""The folder of a run: its format, checkpoints, journal, lock and examples."""
