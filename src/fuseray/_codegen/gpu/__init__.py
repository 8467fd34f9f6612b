"""The loops of fused kernels on a GPU."""
