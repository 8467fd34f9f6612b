"""Power series, whose coefficients start with the constant term."""

from functools import partial as _partial

from .._numpy.delegation import publish as _publish
from ._on_host import host_name as _host_name
from ._series import polyval, polyvalfromroots, polyvander

__all__ = ["polyval", "polyvalfromroots", "polyvander"]
__getattr__ = _partial(_host_name, __name__)

_publish(globals(), __all__)
