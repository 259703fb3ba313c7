"""Questions become prompts and labels. Nothing here does I/O."""
