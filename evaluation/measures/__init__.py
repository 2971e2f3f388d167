"""Each way to measure a checkpoint. A new one is a file here, and a line in `evaluation.evaluator`."""
