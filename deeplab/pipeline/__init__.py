"""The input pipeline on the host, and the targets that the device makes from its labels."""
