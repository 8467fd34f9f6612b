"""Sliding windows, borders and patches, which `signal`, `nn` and `image` share."""
