"""Passages, gaps and marks."""
