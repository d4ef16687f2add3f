"""Word segmentation and parts of speech."""
