"""Finding the work that a CPU may skip for an adapter."""
