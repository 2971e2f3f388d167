"""The run folder: its format, its reader and its writers. Nothing here needs Ray or PyTorch."""
