"""What a worker, the learner and the evaluator do. Plain objects: `ray_actors` makes Ray actors of them."""
