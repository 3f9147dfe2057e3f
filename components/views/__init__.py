"""Shared parts of pages. A view is a pure function, `build_blocks(context, settings)`, that yields blocks."""
