"""`nn.conv2d` against SciPy's correlation, and its gradients against the function itself."""

import numpy as np
import pytest
import scipy.signal
from support import same, sample, strided

from fuseray import nn

SETTINGS = [
    {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2},
    {},
    {"stride": 3, "flip": True},
    {"padding": "same", "groups": 4},
]


def plainly(x, weight, stride=1, padding=0, dilation=1, groups=1, flip=False):
    (down, across), gaps = np.broadcast_to(stride, 2), np.broadcast_to(dilation, 2)
    spread = np.zeros((*weight.shape[:2], *((np.array(weight.shape[2:]) - 1) * gaps + 1)))
    spread[..., :: gaps[0], :: gaps[1]] = weight[..., ::-1, ::-1] if flip else weight
    margins = (
        [(1, 1), (0, 1)] if padding == "same" else [(n, n) for n in np.broadcast_to(padding, 2)]
    )
    parts = np.pad(x, [(0, 0), (0, 0), *margins]).reshape(
        len(x), groups, weight.shape[1], -1, x.shape[3] + sum(margins[1])
    )
    full = [
        [
            scipy.signal.correlate(image[n * groups // len(spread)], each, "valid")[0]
            for n, each in enumerate(spread)
        ]
        for image in parts
    ]
    return np.array(full)[..., ::down, ::across]


@pytest.mark.many_kernels
@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_conv2d_and_its_gradients(backend, options, monkeypatch):
    monkeypatch.setattr("fuseray.nn._convolution._PATCH_BYTES", 9000)
    x, bias = sample((3, 4, 9, 8)), sample(8)
    weight = sample((8, 4 // options.get("groups", 1), 3, 2), seed=1)
    want = plainly(x, weight, **options)
    same(nn.conv2d(strided(x), weight, bias, **options), want + bias[:, None, None], atol=1e-12)
    same(nn.conv2d(x[0], weight, **options), want[0], atol=1e-12)
    assert nn.conv2d(x[:0], weight, **options).shape == want[:0].shape
    grad = sample(want.shape, seed=2)
    same(nn.conv2d_grad(grad, x, weight, **options, wrt="bias"), grad.sum((0, 2, 3)), atol=1e-12)
    for seed in range(3, 6):
        # The convolution is linear in each operand, so a gradient gives its change exactly.
        dx, dw = sample(x.shape, seed=seed), sample(weight.shape, seed=seed)
        for wrt, step, change in (("input", dx, (dx, weight)), ("weight", dw, (x, dw))):
            found = np.asarray(nn.conv2d_grad(grad, x, weight, **options, wrt=wrt))
            assert found.shape == step.shape
            assert (found * step).sum() == pytest.approx((grad * plainly(*change, **options)).sum())


def test_bad_arguments(cpu):
    x, weight = np.ones((1, 4, 5, 5)), np.ones((2, 4, 3, 3))
    for cause, work in [
        ("channels", lambda: nn.conv2d(x, weight, groups=2)),
        ("stride", lambda: nn.conv2d(x, weight, stride=0)),
        ("no window of size", lambda: nn.conv2d(x, weight, dilation=3)),
        ("bias", lambda: nn.conv2d(x, weight, np.ones(3))),
        ("grad_output", lambda: nn.conv2d_grad(x, x, weight)),
    ]:
        with pytest.raises(ValueError, match=cause):
            work()
