"""Layouts: which of a record's values is the question, the options, the answer and the rest."""
