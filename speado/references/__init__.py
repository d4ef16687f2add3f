"""Punctuated examples: sketches, the index and alignment."""
