"""Control over when and where work runs: evaluation, streams and transfers."""
