"""Opening, reading and writing tables. Nothing here knows of a model."""
