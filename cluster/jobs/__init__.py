"""The job file: its keys, how it is read, and what may change once it runs."""
