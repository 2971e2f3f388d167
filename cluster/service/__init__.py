"""Running a job on Ray: connecting, placing and replacing actors, and the coordinator's loop."""
