"""From PTX text to a table of instructions that the handlers can run."""
