"""The graph of pending work: nodes, their kinds, the table of operations, and symbolic sizes."""
