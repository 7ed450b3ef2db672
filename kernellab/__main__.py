"""`python -m kernellab doctor`"""

import argparse
import sys

from kernellab.doctor import examine

parser = argparse.ArgumentParser(prog="python -m kernellab")
commands = parser.add_subparsers(required=True)
commands.add_parser(
    "doctor", help="check the installation, run one kernel, and say how to mend what is missing"
)
parser.parse_args()
sys.exit(0 if examine() else 1)
