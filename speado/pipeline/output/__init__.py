"""A job's output folder: its sources, Parquet parts and mirrored files."""
