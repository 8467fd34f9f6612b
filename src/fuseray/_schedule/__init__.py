"""From a graph to kernels. `passes.py` lists the passes in order."""
