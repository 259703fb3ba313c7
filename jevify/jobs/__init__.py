"""What is particular to each job: its store, and what it makes of the answers."""
