"""The runner: commands, loops, optimizers and run folders."""
