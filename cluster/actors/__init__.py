"""What a worker, the learner and the evaluator do. Plain objects: `shells` makes Ray actors of them."""
