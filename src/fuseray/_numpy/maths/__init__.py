"""Mathematical functions that are composed of ufuncs."""
