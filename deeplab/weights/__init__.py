"""Loading weights: source -> reader -> name rules -> report."""
