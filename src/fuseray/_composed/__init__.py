"""NumPy's convenience functions, composed from the others so that they stay on the device."""
