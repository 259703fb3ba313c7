"""From rows to stored answers, in the same way for every job."""
