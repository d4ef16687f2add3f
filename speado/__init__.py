"""Speado punctuates ancient Chinese."""
