"""`eval` and `label` on a Ray cluster. Ray is imported only once a cluster is asked for."""
