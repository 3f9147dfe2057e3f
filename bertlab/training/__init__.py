"""Linear probes on a frozen model, fine-tuning, pre-training and evaluation."""
