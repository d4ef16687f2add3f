"""The corpus job: what is left to do, and the runners that do it, here or on Ray."""
