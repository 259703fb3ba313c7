"""Asking every item of a suite, into a run folder."""
