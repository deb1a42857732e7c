"""Starts: the first topics, and each site's first value."""
