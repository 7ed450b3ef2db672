"""Finds the CUDA in a notebook's cells by reading them. Nothing here runs any of their Python."""

from kernellab.notebook.finding.sources import Source, Unchecked, find_sources
from kernellab.notebook.finding.text import Span, Text

__all__ = ["Source", "Span", "Text", "Unchecked", "find_sources"]
