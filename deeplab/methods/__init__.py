"""One file for each method, which declares all that is particular to it."""
