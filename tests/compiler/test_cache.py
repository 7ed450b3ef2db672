import errno
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from kernellab import compiler
from kernellab.compiler import builds, cache
from kernellab.compiler.outcome import stamp
from kernellab.errors import CompileError
from tests.compiler.helpers import fresh, request

ELSEWHERE = """
import sys
from kernellab import compiler, workers
build = compiler.submit(compiler.Request(sys.argv[1], "sm_80"))
build.wait()
print(build.origin, len(workers.running()), "cuda.bindings" in sys.modules)
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELLAB_CACHE_DIR", str(tmp_path))
    return tmp_path / "binaries"


def origin(asked):
    build = compiler.submit(asked)
    build.wait()
    return build.origin


def forget():
    builds._service._outcomes.clear()
    builds._service._bytes = 0


def elsewhere(code):
    return subprocess.Popen([sys.executable, "-c", ELSEWHERE, code], stdout=subprocess.PIPE, text=True)


def test_memory_then_disk_and_a_disk_hit_starts_nothing():
    asked = request(fresh())
    assert [origin(asked), origin(asked)] == ["compiled", "memory"]
    assert elsewhere(asked.code).communicate()[0].split() == ["disk", "0", "False"]


def test_several_processes_compile_once():
    code = fresh()
    origins = [process.communicate()[0].split()[0] for process in [elsewhere(code) for _ in range(3)]]
    assert sorted(origins) == ["compiled", "disk", "disk"]


def test_the_key_covers_every_field():
    asked = request(fresh("template <int N> __global__ void k() {}"))
    changes = [
        {},
        {"arch": "sm_86"},
        {"options": ("--fmad=false",)},
        {"defines": (("A", "1"),)},
        {"name_expressions": ("k<1>",)},
        {"as_cupy": True},
    ]
    assert len({compiler.submit(replace(asked, **change)).wait().key for change in changes}) == len(changes)


def test_a_failure_is_kept_with_its_message():
    asked = request(fresh("oops"))
    with pytest.raises(CompileError) as first:
        compiler.submit(asked).wait()
    forget()
    again = compiler.submit(asked)
    assert (again.status, again.origin, again.diagnostics) == ("failed", "disk", first.value.diagnostics)


def test_another_compiler_makes_an_entry_stale(directory, tmp_path):
    asked = request(fresh())
    origin(asked)
    (entry,) = directory.iterdir()
    outcome = cache.load(entry.name)
    assert any("libnvrtc" in path for path, _, _ in outcome.toolkit)
    library = tmp_path / "library"
    library.write_text("old")
    cache.store(entry.name, replace(outcome, toolkit=(stamp(str(library)),)))
    assert cache.load(entry.name)
    library.write_text("newer")
    forget()
    assert origin(asked) == "compiled"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:900] + b"?" + data[901:]]
)
def test_a_damaged_entry_is_rebuilt(damage, directory):
    asked = request(fresh())
    origin(asked)
    (entry,) = directory.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for expected in ("compiled", "disk"):
        forget()
        assert origin(asked) == expected


def test_an_unusable_directory_costs_only_speed(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KERNELLAB_CACHE_DIR", str(tmp_path / "file" / "cache"))
    asked = request(fresh())
    assert [origin(asked), origin(asked)] == ["compiled", "memory"]


def test_a_full_disk_leaves_nothing_behind(directory, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert origin(request(fresh())) == "compiled"
    assert not list(directory.iterdir())


def test_the_least_recently_used_leaves_the_disk_first(directory, monkeypatch):
    used, unused, last = (request(fresh()) for _ in range(3))
    origin(used), origin(unused)
    for entry in directory.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "DISK_BYTES", 2.8 * entry.stat().st_size)
    forget()
    origin(used), origin(last)
    forget()
    assert [origin(used), origin(last), origin(unused)] == ["disk", "disk", "compiled"]


def test_the_least_recently_used_leaves_memory_first(monkeypatch):
    used, unused, last = (request(fresh()) for _ in range(3))
    forget()
    origin(used), origin(unused), origin(used)
    monkeypatch.setattr(builds, "MEMORY_BYTES", 1.2 * builds._service._bytes)
    origin(last)
    assert [origin(used), origin(unused)] == ["memory", "disk"]
