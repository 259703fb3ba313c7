"""A little language model that knows its own true probabilities."""
