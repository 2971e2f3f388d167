"""One module for each group of commands. `cluster.cli` lists them."""
