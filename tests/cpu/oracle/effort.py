"""How hard the tests look. `KERNELLAB_TEST_EFFORT=10` tries ten times the cases, and every spelling."""

import os
import random

import hypothesis
from hypothesis import strategies

EFFORT = int(os.environ.get("KERNELLAB_TEST_EFFORT", "1"))
# Made of bits, since Hypothesis mixes the package's literals into integers: any edit would change the cases.
SEEDS = strategies.tuples(*[strategies.booleans()] * 32).map(
    lambda bits: sum(bit << place for place, bit in enumerate(bits))
)


def seeded(examples):
    """Gives a test its `seed`, the same ones on every run.

    An example is a whole launch and a failure names the operands at fault, so nothing is left to shrink.
    """
    settings = hypothesis.settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: settings(hypothesis.given(seed=SEEDS)(test))


def some(items, count):
    """A fixed sample of a large cross product, or all of it in a long run."""
    items = list(items)
    return items if EFFORT > 1 or len(items) <= count else random.Random(0).sample(items, count)
