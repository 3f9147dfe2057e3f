"""Attention head analyses: patterns, syntax, ablation and activation patching."""
