"""Verified answer probabilities from model servers."""
