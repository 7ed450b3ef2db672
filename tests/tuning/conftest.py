import pytest


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    """The path of a journal that is this test's alone."""
    monkeypatch.setenv("KERNELLAB_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data" / "journal.sqlite"


@pytest.fixture
def trials(monkeypatch):
    """The jobs that really ran on this machine, in order."""
    from kernellab.tuning import stations

    jobs, measure = [], stations.measure

    def counted(runner, job):
        jobs.append(job)
        return measure(runner, job)

    monkeypatch.setattr(stations, "measure", counted)
    return jobs
