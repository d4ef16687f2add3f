"""The proof sheet, and what an editor does to a job's output."""
