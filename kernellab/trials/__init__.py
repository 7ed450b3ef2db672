"""Arguments, guarding, repeating, comparing and measuring: once, for both devices."""

from kernellab.trials.criteria import Criteria
from kernellab.trials.launch import Launch
from kernellab.trials.repeating import Settings, run_trial
from kernellab.trials.runner import Runner, runner_for
from kernellab.trials.trial import Trial

__all__ = ["Criteria", "Launch", "Runner", "Settings", "Trial", "run_trial", "runner_for"]
