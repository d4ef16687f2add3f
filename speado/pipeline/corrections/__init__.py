"""Editors' corrections, and keeping an output folder in step with them."""
