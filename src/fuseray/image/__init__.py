"""Image processing. Names from `scipy.ndimage` and scikit-image keep their meaning."""

from .._docstrings import link_all as _link_all
from ._canny import canny
from ._color import convert_colorspace, gray2rgb, hsv2rgb, rgb2gray, rgb2hsv, rgb2ycbcr, ycbcr2rgb
from ._deconvolution import richardson_lucy, wiener
from ._diffusion import anisotropic_diffusion
from ._edge_preserving import bilateral_filter, mean_shift_filter
from ._equalize import equalize_hist
from ._geometry import affine_transform, map_coordinates, rotate, shift, zoom
from ._linear import convolve, convolve1d, correlate, correlate1d
from ._measures import integral_image, moments
from ._morphology import grey_dilation, grey_erosion, maximum_filter, median_filter, minimum_filter
from ._patches import fold, unfold
from ._projective import transform_points, warp_perspective
from ._regions import confidence_connected, label
from ._resize import resize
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
    "affine_transform",
    "anisotropic_diffusion",
    "bilateral_filter",
    "canny",
    "confidence_connected",
    "convert_colorspace",
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "difference_of_gaussians",
    "equalize_hist",
    "fold",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_kernel",
    "gray2rgb",
    "grey_dilation",
    "grey_erosion",
    "hsv2rgb",
    "integral_image",
    "label",
    "map_coordinates",
    "maximum_filter",
    "mean_shift_filter",
    "median_filter",
    "minimum_filter",
    "moments",
    "resize",
    "rgb2gray",
    "rgb2hsv",
    "rgb2ycbcr",
    "richardson_lucy",
    "rotate",
    "shift",
    "sobel",
    "transform_points",
    "unfold",
    "uniform_filter",
    "uniform_filter1d",
    "warp_perspective",
    "wiener",
    "ycbcr2rgb",
    "zoom",
]

_FROM_SCIKIT_IMAGE = {
    "color": "convert_colorspace gray2rgb hsv2rgb rgb2gray rgb2hsv rgb2ycbcr ycbcr2rgb",
    "exposure": "equalize_hist",
    "feature": "canny",
    "filters": "difference_of_gaussians",
    "measure": "moments",
    "restoration": "richardson_lucy wiener",
    "transform": "integral_image resize",
}
for _module, _names in _FROM_SCIKIT_IMAGE.items():
    _link_all(globals(), _names.split(), f"skimage.{_module}")
_link_all(globals(), __all__, "scipy.ndimage")
