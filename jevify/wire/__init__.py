"""HTTP, and the many shapes of servers' replies."""
