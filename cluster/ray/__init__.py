"""Running a job on Ray. Only this folder imports it."""
