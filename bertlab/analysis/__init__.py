"""Analyses of a single input's trace."""
