"""Image processing. Names from `scipy.ndimage` and scikit-image keep their meaning."""

from ._canny import canny
from ._edge_preserving import anisotropic_diffusion, bilateral_filter, mean_shift_filter
from ._linear import convolve, convolve1d, correlate, correlate1d
from ._morphology import grey_dilation, grey_erosion, maximum_filter, median_filter, minimum_filter
from ._regions import confidence_connected, label
from ._smoothing import (
    difference_of_gaussians,
    gaussian_filter,
    gaussian_filter1d,
    gaussian_kernel,
    sobel,
    uniform_filter,
    uniform_filter1d,
)

__all__ = [
    "anisotropic_diffusion",
    "bilateral_filter",
    "canny",
    "confidence_connected",
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "difference_of_gaussians",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_kernel",
    "grey_dilation",
    "grey_erosion",
    "label",
    "maximum_filter",
    "mean_shift_filter",
    "median_filter",
    "minimum_filter",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
]
