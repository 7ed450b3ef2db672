"""When a GPU's timings are enough, and what they come to."""

import math
import statistics
from collections.abc import Sequence

LEAST_SAMPLES = 10
MOST_SAMPLES = 200
MOST_SECONDS = 1.0
SETTLED = 0.005  # the median's standard error, as a share of it
LOSER_SAMPLES = 2


def summarise(samples: Sequence[float]) -> tuple[float, float]:
    """The median, and the spread: a standard deviation estimated so that stray samples do not move it."""
    median = statistics.median(samples)
    return median, 1.4826 * statistics.median(abs(sample - median) for sample in samples)


def clearly_loses(samples: Sequence[float], give_up_ms: float | None) -> bool:
    return give_up_ms is not None and len(samples) >= LOSER_SAMPLES and min(samples) > give_up_ms


def enough(samples: Sequence[float], seconds: float) -> bool:
    """Whether to stop, `seconds` after the first of these samples."""
    if len(samples) < LEAST_SAMPLES:
        return len(samples) >= 3 and seconds > MOST_SECONDS
    median, spread = summarise(samples)
    settled = 1.25 * spread / math.sqrt(len(samples)) <= SETTLED * median
    return settled or len(samples) >= MOST_SAMPLES or seconds > MOST_SECONDS
