"""The lazy graph: what is still to be computed, and how it becomes launches."""
