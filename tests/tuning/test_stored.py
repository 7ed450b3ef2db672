"""The files in stored/ are as earlier releases wrote them. Add to them, and never change one."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

import kernellab as kl
from kernellab.tuning.journal import Journal, Outcome
from tests.tuning.test_formats import ROWS, STUDY

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("name", ["format1.json", "format1.csv"])
def test_a_saved_result_opens_whole(name):
    result = kl.load(STORED / name)
    assert (result.study, list(result.rows)) == (STUDY, ROWS)


def test_a_journal_opens_whole(journal):
    journal.parent.mkdir()
    with contextlib.closing(sqlite3.connect(journal)) as database:
        database.executescript((STORED / "format1.sql").read_text())
    with contextlib.closing(Journal("k")) as opened:
        assert opened.find("first") == Outcome("ok", 1.5, 0.01, "", 30)
        assert opened.find("second") == Outcome("fault", None, None, "wrote y[9]", 30)
