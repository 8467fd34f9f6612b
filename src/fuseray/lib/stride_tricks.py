"""Views with strides of one's own choice."""

from .._numpy.delegation import publish as _publish
from .._numpy.strides import as_strided, sliding_window_view

__all__ = ["as_strided", "sliding_window_view"]

_publish(globals(), __all__)
