"""The stages, their runners and the output folder."""
