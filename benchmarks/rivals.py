"""Kernel Tuner's strategies, replayed on a recorded space. It is a part of tuning.py."""

import contextlib
import copy
import io
import json
import random
import tempfile
import warnings

import numpy as np

FAILED = 1e20  # what its Bayesian strategy knows as a failure; it takes its own error values for times


class Done(Exception):
    pass


class Replays:
    """A strategy that runs the real ones many times, so that the slow set-up of the space is done once."""

    def __init__(self, goal, seeds, miss):
        self.goal, self.seeds, self.miss = goal, seeds, miss
        self.counts = []

    def tune(self, space, runner, options):
        for name, seeds in self.seeds.items():
            self.counts.append([self.needs(name, seed, space, runner, options) for seed in range(seeds)])
        return []

    def needs(self, name, seed, space, runner, options):
        from kernel_tuner.interface import strategy_map
        from kernel_tuner.util import TuningBudget

        def run(configs, options):
            results = type(runner).run(runner, configs, options)
            for config, result in zip(configs, results, strict=True):
                tried.add(tuple(config))
                if result and result["time"] <= self.goal:
                    raise Done
            return results

        tried, runner.run, runner.visited_results = set(), run, set()
        options["budget"] = TuningBudget(None, self.miss)
        # Its caches of neighbours would lead a run along the paths of earlier ones.
        space = copy.copy(space)
        vars(space).update(copy.deepcopy({k: v for k, v in vars(space).items() if k.endswith("_cache")}))
        random.seed(seed)
        np.random.seed(seed)
        try:
            strategy_map[name].tune(space, runner, options)
        except Done:
            return len(tried)
        return self.miss


def kernel_tuner_needs(result, goal, seeds, miss):
    """For each strategy in `seeds` and each seed: the configurations tried until one costs `goal` or less."""
    import kernel_tuner

    names, replays = result.study.tunables, Replays(goal, seeds, miss)
    values = {name: sorted({row.config[name] for row in result.rows}) for name in names}
    cache = {
        ",".join(map(str, row.config.values())): {**row.config, "time": row.cost or FAILED}
        for row in result.rows
    }

    def is_recorded(*config):
        given = (config[0][name] for name in names) if isinstance(config[0], dict) else config
        return ",".join(map(str, given)) in cache

    header = {"device_name": "", "kernel_name": "k", "problem_size": 1, "objective": "time"}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({**header, "tune_params_keys": names, "tune_params": values, "cache": cache}, file)
        file.flush()
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            kernel_tuner.tune_kernel(
                *("k", "__global__ void k() {}", 1, [], values),
                restrictions=is_recorded,
                strategy=replays,
                strategy_options={"max_fevals": miss},
                cache=file.name,
                simulation_mode=True,
                quiet=True,
            )
    return replays.counts
