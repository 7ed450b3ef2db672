"""Starts a two-node Ray cluster and tunes on it. test_cluster.py runs this where loopback is all there is."""

import fcntl
import json
import signal
import socket
import struct

import psutil
import ray
from ray.cluster_utils import Cluster

import kernellab as kl
from tests.tuning.samples import tune_scale

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SPACE = {"MODE": [0, 1, 2], "threads": list(range(16, 257, 16))}
SLOW = {"repeats": 5, "resume": False}


def actors():
    return [
        p for p in psutil.Process().children(recursive=True) if "ray::TrialActor" in "".join(p.cmdline()[:1])
    ]


def sabotage(at, damage):
    done = []

    def report(progress):
        if len(progress.rows) >= at and not done:
            done.append(damage())

    return report, done


def main():
    assert not any(interface.isup for interface in psutil.net_if_stats().values()), (
        "not a new network namespace"
    )
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    facts = {}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        try:
            tune_scale({"MODE": [0]}, cluster=f"127.0.0.1:{deaf.getsockname()[1]}")
        except kl.LaunchError as error:
            facts["unreachable"] = str(error)

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
    try:
        second = cluster.add_node(**node)
        here = tune_scale(SPACE, **SLOW)

        report, done = sabotage(6, lambda: actors()[0].kill())
        there = tune_scale(SPACE, cluster=cluster.address, report=report, **SLOW)
        facts["actor killed"] = bool(done) and there.rows == here.rows
        report, _ = sabotage(1, lambda: signal.raise_signal(signal.SIGINT))
        there = tune_scale({"MODE": [3, 0]}, cluster=cluster.address, report=report, timeout=500)
        facts["interrupted"] = list(there.table.status)
        facts["disconnected"] = not ray.is_initialized()

        ray.init(address=cluster.address)
        facts["resumed"] = tune_scale(SPACE, cluster=cluster.address, repeats=5).reused
        report, done = sabotage(6, lambda: cluster.remove_node(second, allow_graceful=False))
        there = tune_scale(SPACE, cluster=cluster.address, report=report, expect=None, **SLOW)
        facts["node lost"] = bool(done) and [r.cost for r in there.rows] == [r.cost for r in here.rows]
        checked = tune_scale(
            {"MODE": [0, 1]}, cluster="auto", expect=None, check=lambda out: out["y"][1] == 3
        )
        facts["checked"] = checked.best
    finally:
        ray.shutdown()
        cluster.shutdown()
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
