"""Where each job keeps its answers. Each is a `Store`, as `pipeline/runner.py` describes it."""
