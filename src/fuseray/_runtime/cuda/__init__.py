"""NVIDIA's GPUs, through the driver and NVRTC."""
