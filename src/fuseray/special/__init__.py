"""Special functions, with the meaning that `scipy.special` gives them for real arguments.

float32 stays float32, and every other real dtype gives float64.
"""

from .._docstrings import link_all as _link_all
from ._functions import (
    beta,
    betainc,
    betaln,
    digamma,
    entr,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfinv,
    expit,
    exprel,
    factorial,
    gamma,
    gammainc,
    gammaincc,
    gammaln,
    i0,
    i0e,
    i1,
    i1e,
    j0,
    j1,
    k0,
    k1,
    kl_div,
    log_expit,
    log_ndtr,
    log_softmax,
    logit,
    logsumexp,
    ndtr,
    ndtri,
    rel_entr,
    softmax,
    xlog1py,
    xlogy,
    y0,
    y1,
)

__all__ = [
    "beta", "betainc", "betaln", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv",
    "expit", "exprel", "factorial", "gamma", "gammainc", "gammaincc", "gammaln", "i0", "i0e", "i1",
    "i1e", "j0", "j1", "k0", "k1", "kl_div", "log_expit", "log_ndtr", "log_softmax", "logit",
    "logsumexp", "ndtr", "ndtri", "rel_entr", "softmax", "xlog1py", "xlogy", "y0", "y1",
]  # fmt: skip

_link_all(globals(), __all__, "scipy.special")
