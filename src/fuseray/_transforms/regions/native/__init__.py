"""Load, enter and keep the machine code of regions."""
