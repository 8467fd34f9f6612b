"""How other libraries reach fuseray's arrays, and fuseray theirs."""
