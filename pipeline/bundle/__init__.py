"""Reading a bundle's configs and weights, and running its jobs."""
