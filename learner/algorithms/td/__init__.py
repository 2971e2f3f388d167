"""TD(λ) on afterstates."""
