"""Files to passages, and marks back into files."""
