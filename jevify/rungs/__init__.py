"""The ways to get an answer row out of a model, one file each."""
