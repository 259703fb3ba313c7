"""System One's and OpenAI's decision routes, answered through a session."""
