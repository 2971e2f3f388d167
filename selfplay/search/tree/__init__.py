"""Monte Carlo tree search over a batch of trees."""
