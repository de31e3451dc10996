"""One run from dataset to result file."""
