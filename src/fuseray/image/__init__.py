"""Image processing. Names from `scipy.ndimage` and scikit-image keep their meaning."""

__all__: list[str] = []
