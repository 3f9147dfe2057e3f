"""Benchmarks that time bertlab and its baselines in the same run. `make bench` runs them."""
