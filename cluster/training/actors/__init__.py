"""What a worker, the learner and the evaluator do. Plain objects: `cluster.ray` makes Ray actors of them."""
