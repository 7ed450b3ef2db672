"""What a search's pictures share. The colours are Okabe and Ito's, for colour-blind readers."""

UNITS = {"time_ms": "time (ms)", "model_cycles": "modelled cycles"}
BLUE, SKY, GREEN, ORANGE, VERMILION, PURPLE = "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7"
GREY, INK = "#888888", "#222222"
FAILURES = {"wrong": VERMILION, "unstable": VERMILION, "race": VERMILION, "fault": PURPLE, "timeout": ORANGE}


def failure_colour(status: str) -> str:
    """Wrong answers, crashes and hangs stand out from configurations that never ran."""
    return FAILURES.get(status, GREY)
