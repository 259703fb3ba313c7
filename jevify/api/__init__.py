"""The Python face: clients, and a function for each job."""
