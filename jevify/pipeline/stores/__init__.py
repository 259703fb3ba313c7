"""Where each job keeps its answers."""
