"""Models that propose marks."""
