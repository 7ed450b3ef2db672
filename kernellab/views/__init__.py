"""Builtins, arrays and DataFrames, drawn as HTML and matplotlib figures."""
