"""A checked endpoint. Whatever asks a model goes through a session."""
