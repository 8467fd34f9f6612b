"""Image processing. Names from `scipy.ndimage` and scikit-image keep their meaning."""

from .._docstrings import link_all as _link_all
from ._binary_morphology import (
    binary_closing,
    binary_dilation,
    binary_erosion,
    binary_fill_holes,
    binary_hit_or_miss,
    binary_opening,
    binary_propagation,
    generate_binary_structure,
    iterate_structure,
)
from ._canny import canny
from ._color import convert_colorspace, gray2rgb, hsv2rgb, rgb2gray, rgb2hsv, rgb2ycbcr, ycbcr2rgb
from ._deconvolution import richardson_lucy, wiener
from ._derivatives import (
    gaussian_gradient_magnitude,
    gaussian_laplace,
    generic_gradient_magnitude,
    generic_laplace,
    laplace,
)
from ._diffusion import anisotropic_diffusion
from ._distances import distance_transform_bf, distance_transform_cdt, distance_transform_edt
from ._edge_preserving import bilateral_filter, mean_shift_filter
from ._equalize import equalize_hist
from ._fourier import fourier_ellipsoid, fourier_gaussian, fourier_shift, fourier_uniform
from ._geometry import affine_transform, geometric_transform, map_coordinates, rotate, shift, zoom
from ._grey_morphology import (
    black_tophat,
    grey_closing,
    grey_opening,
    morphological_gradient,
    morphological_laplace,
    white_tophat,
)
from ._linear import convolve, convolve1d, correlate, correlate1d
from ._measures import integral_image, moments
from ._morphology import (
    grey_dilation,
    grey_erosion,
    maximum_filter,
    maximum_filter1d,
    median_filter,
    minimum_filter,
    minimum_filter1d,
    percentile_filter,
    rank_filter,
)
from ._patches import fold, unfold
from ._projective import transform_points, warp_perspective
from ._region_properties import regionprops_table
from ._regions import confidence_connected, label
from ._resize import resize
from ._segmentation import clear_border, remove_small_objects, threshold_otsu
from ._smoothing import (
    difference_of_gaussians,
    gaussian_filter,
    gaussian_filter1d,
    gaussian_kernel,
    prewitt,
    sobel,
    uniform_filter,
    uniform_filter1d,
)
from ._splines import spline_filter, spline_filter1d
from ._statistics import (
    center_of_mass,
    extrema,
    find_objects,
    histogram,
    maximum,
    maximum_position,
    mean,
    median,
    minimum,
    minimum_position,
    standard_deviation,
    sum_labels,
    value_indices,
    variance,
)

sum = sum_labels

__all__ = [
    "affine_transform", "anisotropic_diffusion", "bilateral_filter", "binary_closing",
    "binary_dilation", "binary_erosion", "binary_fill_holes", "binary_hit_or_miss",
    "binary_opening", "binary_propagation", "black_tophat", "canny", "center_of_mass",
    "clear_border", "confidence_connected", "convert_colorspace", "convolve", "convolve1d",
    "correlate", "correlate1d", "difference_of_gaussians", "distance_transform_bf",
    "distance_transform_cdt", "distance_transform_edt", "equalize_hist", "extrema", "find_objects",
    "fold", "fourier_ellipsoid", "fourier_gaussian", "fourier_shift", "fourier_uniform",
    "gaussian_filter", "gaussian_filter1d", "gaussian_gradient_magnitude", "gaussian_kernel",
    "gaussian_laplace", "generate_binary_structure", "generic_gradient_magnitude",
    "generic_laplace", "geometric_transform", "gray2rgb", "grey_closing", "grey_dilation",
    "grey_erosion", "grey_opening", "histogram", "hsv2rgb", "integral_image", "iterate_structure",
    "label", "laplace", "map_coordinates", "maximum", "maximum_filter", "maximum_filter1d",
    "maximum_position", "mean", "mean_shift_filter", "median", "median_filter", "minimum",
    "minimum_filter", "minimum_filter1d", "minimum_position", "moments", "morphological_gradient",
    "morphological_laplace", "percentile_filter", "prewitt", "rank_filter", "regionprops_table",
    "remove_small_objects", "resize", "rgb2gray", "rgb2hsv", "rgb2ycbcr", "richardson_lucy",
    "rotate", "shift", "sobel", "spline_filter", "spline_filter1d", "standard_deviation", "sum",
    "sum_labels", "threshold_otsu", "transform_points", "unfold", "uniform_filter",
    "uniform_filter1d", "value_indices", "variance", "warp_perspective", "white_tophat", "wiener",
    "ycbcr2rgb", "zoom",
]  # fmt: skip

_FROM_SCIKIT_IMAGE = {
    "color": "convert_colorspace gray2rgb hsv2rgb rgb2gray rgb2hsv rgb2ycbcr ycbcr2rgb",
    "exposure": "equalize_hist",
    "feature": "canny",
    "filters": "difference_of_gaussians threshold_otsu",
    "measure": "moments regionprops_table",
    "morphology": "remove_small_objects",
    "restoration": "richardson_lucy wiener",
    "segmentation": "clear_border",
    "transform": "integral_image resize",
}
for _module, _names in _FROM_SCIKIT_IMAGE.items():
    _link_all(globals(), _names.split(), f"skimage.{_module}")
_link_all(globals(), __all__, "scipy.ndimage")
