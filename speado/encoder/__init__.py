"""Running a character encoder, fast."""
