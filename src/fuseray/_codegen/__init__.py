"""From a description of fused work to source text for a device."""
