"""Recipes: an endpoint, how to prompt it, and what was proven and tuned there."""
