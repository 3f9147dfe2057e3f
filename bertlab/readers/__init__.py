"""Parse user files: tables, minimal pairs, plain text, tagged words and treebanks. Does not import torch."""
