"""Answering questions about every row of a table, and giving the table back."""
