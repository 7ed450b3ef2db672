"""What tests of real processes share."""

import subprocess
import sys
import textwrap
import time


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.02)


def python(script, **options):
    """Start `script` in a new interpreter, whose output can be read as it comes."""
    command = [sys.executable, "-u", "-c", textwrap.dedent(script)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output_of(script, **options):
    with python(script, **options) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output
