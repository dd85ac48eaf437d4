"""The parts of benchmarks/run.py. `timing`, `lowered` and `reference` run without this project."""
