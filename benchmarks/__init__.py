"""A regular package, so that the tests import this one and not a dependency's of that name."""
