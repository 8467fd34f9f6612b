"""Layers of neural networks, with PyTorch's arguments."""

from ._convolution import conv2d, conv2d_grad

__all__ = ["conv2d", "conv2d_grad"]
