"""Trying each rung with known questions, and recording what was proven."""
