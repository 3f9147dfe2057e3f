"""The interface to transformers: locate and load a checkpoint, and run it one layer at a time."""
