"""Watching, querying and playing runs from storage alone."""
