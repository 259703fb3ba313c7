"""Questions, answers, prompts, rows, images and errors: plain data, and what reads it."""
