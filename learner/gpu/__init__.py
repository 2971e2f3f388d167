"""What makes training on a GPU fast."""
