"""The methods. Each is one file, one proto message and one row of `catalog.ARCHITECTURES`."""
