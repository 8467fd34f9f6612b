"""Under `jit`, repeat the launches of a call on a GPU's arrays, where nothing could tell."""
