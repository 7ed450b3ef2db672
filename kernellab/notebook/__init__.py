"""Magics, the as-you-type service, widgets and live display: all that knows IPython."""
