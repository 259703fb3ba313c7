"""Whether a server is the model that it is taken for, and if not, why."""
