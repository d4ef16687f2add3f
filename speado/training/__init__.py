"""One training loop, run here or on Ray Train, and a package for each thing that it trains."""
