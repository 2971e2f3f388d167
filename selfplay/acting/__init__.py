"""What a worker does with its networks, and what it sends to the learner."""
