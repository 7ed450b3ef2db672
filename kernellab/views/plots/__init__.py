"""A table of configurations, as matplotlib figures."""
