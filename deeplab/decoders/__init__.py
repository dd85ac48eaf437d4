"""The parts between a backbone and the outputs."""
