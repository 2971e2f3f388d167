"""The trainer, with its optimisers, schedule and pace."""
