import itertools
import random
import statistics
import tracemalloc

import pytest

import kernellab as kl
from kernellab.tuning.guided import Guided
from kernellab.tuning.rows import Row, Study
from kernellab.tuning.space import Restriction, Space
from tests.tuning.samples import recorded


@pytest.fixture(scope="module")
def result():
    return recorded()


def configs(result):
    return [row.config for row in result.rows]


def test_the_search_needs_far_fewer_trials_than_chance(result):
    good = sum(row.cost is not None and row.cost <= 1.05 for row in result.rows)
    needed = []
    for seed in range(7):
        costs = list(kl.replay(result, budget=100, seed=seed).table.time_ms)
        needed.append(next((at for at, cost in enumerate(costs, 1) if cost <= 1.05), 400))
    assert statistics.median(needed) < 60 < len(result.rows) / good / 20


def test_a_seed_repeats_a_replay_and_a_larger_budget_extends_it(result):
    first = configs(kl.replay(result, budget=22, seed=3))
    assert len(first) == 22
    assert first == configs(kl.replay(result, budget=40, seed=3))[:22]
    assert first != configs(kl.replay(result, budget=22, seed=4))


def test_a_space_within_the_budget_is_swept():
    small = recorded(xs=[32])
    assert sorted(map(str, configs(kl.replay(small, budget=120)))) == sorted(map(str, configs(small)))


@pytest.mark.parametrize("cost", [lambda _: None, lambda _: 1.0, lambda _: 0.0, lambda n: float(n % 7)])
def test_no_configuration_is_tried_twice_whatever_the_costs(cost):
    rows = [Row({"A": n // 6, "B": n % 6}, "fault" if cost(n) is None else "ok", cost(n)) for n in range(36)]
    tried = configs(kl.replay(kl.TuneResult(Study(("A", "B"), "time_ms"), rows), budget=35))
    assert len(set(map(str, tried))) == 35


def test_the_order_of_answers_does_not_change_the_proposals():
    def proposals(shuffle):
        search, asked = Guided(Space({"A": range(1, 30), "B": range(1, 30)}), 0, 4), []
        for _ in range(5):
            asked += (points := search.ask(100))
            shuffle(points)
            for a, b in points:
                search.tell((a, b), 1 + abs(a - 7) + abs(b - 20))
        return asked

    assert proposals(random.Random(1).shuffle) == proposals(list.reverse)


@pytest.mark.parametrize("named", [2, 9])
def test_a_billion_combinations_are_searched_in_bounded_memory(named):
    names = "ABCDEFGHI"
    rule = Restriction(tuple(names[:named]), lambda *values: sum(values) % 5 == 0, "where")
    tracemalloc.start()
    space = Space(dict.fromkeys(names, range(1, 11)), [rule])
    search = Guided(space, 0, 4)
    for _ in range(4):
        points = search.ask(100)
        assert len(points) == 4
        for point in points:
            config = space.config(point)
            assert space.allows(config)
            search.tell(point, sum(config.values()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "space is empty"),
        ([1, 2], "must map names"),
        ({"TILE": []}, "TILE has no values"),
        ({"TILE": 16}, "TILE needs a list"),
        ({"T": "float"}, "T needs a list"),
        ({"TILE": [float("nan")]}, "TILE has the value nan"),
        ({"TILE": range(10**12)}, "TILE has over"),
        ({"a b": [1]}, "'a b' cannot name"),
        ({"status": [1]}, "names a column"),
    ],
)
def test_a_bad_space_is_refused_by_name(space, message):
    with pytest.raises(kl.ArgumentError, match=message):
        Space(space)


@pytest.mark.parametrize("keywords", [{"budget": 0}, {"budget": 2.5}, {"seed": -1}])
def test_a_bad_budget_or_seed_is_refused(result, keywords):
    with pytest.raises(kl.ArgumentError, match=next(iter(keywords))):
        kl.replay(result, **keywords)


def test_a_sparse_space_is_walked_from_the_points_already_found():
    names, calls = tuple("ABCDEFGHI"), itertools.count()
    rule = Restriction(names, lambda *values: next(calls) >= 0 and sum(values) <= 9, "where")
    search, points = Guided(Space(dict.fromkeys(names, range(10)), [rule]), 0, 4), set()
    for _ in range(25):
        for point in search.ask(4):
            search.tell(point, 1.0)
            points.add(point)
    assert len(points) == 100
    assert max(map(sum, points)) <= 9
    assert next(calls) < 3_000_000  # drawing at random takes a million for each batch
