"""Export a page's blocks as files and as code."""
