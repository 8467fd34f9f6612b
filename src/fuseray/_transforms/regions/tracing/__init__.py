"""Turn the statements of a region into IR, by running them on symbolic values."""
