import csv
import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernellab as kl
from kernellab.tuning.rows import Row, Study

STUDY = Study(("TILE", "T", "FAST", "EPS"), "time_ms", "k<T, 4>", "Test GPU", "verified", 1.5e10, 2e9)
ROWS = [
    Row(dict(zip(STUDY.tunables, values, strict=True)), *rest)
    for values, *rest in [
        ((8, "float", True, 0.5), "ok", 1.234, 0.01, 32, 1024, 0, 0, 0.75, True),
        ((16, "=1+1", False, 1e-7), "ok", 1.2345678901234, 0.02, 40, 2048, 8, 8, 0.5, True),
        ((-4, "16", True, 2.0), "race", None, None, 32, 0, 0, 0, 1.0, False, '@a, "b";\n  µ × 2'),
        ((32, "true", False, 0.5), "compile_error", None, None, None, None, None, None, None, False, "-x"),
    ]
]
CACHE = {
    "device_name": "Test GPU",
    "kernel_name": "add",
    "tune_params_keys": ["block_size_x"],
    "tune_params": {"block_size_x": [32, 64, 2048]},
    "cache": {
        "32": {"block_size_x": 32, "time": 2.0, "times": [1.0, 3.0]},
        "2048": {"block_size_x": 2048, "time": "RuntimeFailedConfig"},
        "64": {"block_size_x": 64, "time": 1.5, "times": [1.5, 1.5]},
    },
}


def load(tmp_path, contents, name="file"):
    (path := tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return kl.load(path)


@pytest.mark.parametrize("name", ["r.json", "r.csv", "r.json.gz", "R.CSV.gz"])
@pytest.mark.parametrize("metric", ["time_ms", "model_cycles"])
def test_a_result_comes_back_whole(tmp_path, name, metric):
    result = kl.TuneResult(replace(STUDY, metric=metric), ROWS)
    result.save(tmp_path / name)
    loaded = kl.load(tmp_path / name)
    assert repr((loaded.study, loaded.rows)) == repr((result.study, result.rows))  # types too
    assert (loaded.best, loaded.ties) == (ROWS[0].config, [ROWS[1].config])
    assert ("time_ms" in loaded.table) == (metric == "time_ms")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@settings(deadline=None, max_examples=150)
@given(st.text(st.characters(exclude_categories=["Cs"])) | st.text("0123456789.,'-=eE \n"))
def test_any_text_stays_text_in_csv(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    rows = (Row({"T": text}, "wrong", message=text), Row({"T": 1.125}, "ok", 1.125))
    kl.TuneResult(Study(("T",), "time_ms", text), rows).save(path)
    assert (kl.load(path).rows, kl.load(path).study.kernel_name) == (rows, text)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


def test_other_readers_find_no_time_among_modelled_cycles(tmp_path):
    kl.TuneResult(replace(STUDY, metric="model_cycles"), ROWS).save(path := tmp_path / "r.json")
    document = json.loads(path.read_text())
    assert [r["invalidity"] for r in document["results"]] == ["correct", "correct", "correctness", "compile"]
    for result in document["results"]:
        assert not result["times"] and "time" not in [m["name"] for m in result["measurements"]]
    del document["metadata"]
    assert "time_ms" not in load(tmp_path, json.dumps(document)).table


def test_format_1_still_opens(tmp_path):
    sheet = (
        "N,status,model_cycles,tie,message,verdict,tunables,format_version\n4,ok,12.5,True,,verified,N,1\n"
    )
    t4 = """{"metadata": {"kernellab": {"format_version": 1, "tunables": ["N"], "metric": "model_cycles",
        "verdict": "verified"}}, "results": [{"configuration": {"N": 4}, "times": {}, "invalidity": "correct",
        "correctness": 1, "measurements": [{"name": "model_cycles", "value": 12.5}],
        "kernellab": {"status": "ok", "tie": true, "message": ""}}]}"""
    for text in (sheet, t4):
        result = load(tmp_path, text)
        assert result.study == Study(("N",), "model_cycles", verdict="verified")
        assert result.rows == (Row({"N": 4}, "ok", 12.5, tie=True),)


def test_another_tuners_t4_opens_in_its_own_units(tmp_path):
    results = [
        {
            "invalidity": "correct",
            "correctness": 1,
            "measurements": [{"name": "time", "value": 2, "unit": ""}],
        },
        {
            "invalidity": "correct",
            "correctness": 1,
            "measurements": [{"name": "time", "value": 5, "unit": "us"}],
        },
        {"invalidity": "correct", "correctness": 1, "times": {"compilation": 1, "runtimes": [1, 2]}},
        {"invalidity": "correct", "correctness": 0, "times": {"compilation_time": 1, "runtimes": [1e-9]}},
        {"invalidity": "constraints", "correctness": 1},
    ]
    results = [{"configuration": {"N": at}, "times": {}, **result} for at, result in enumerate(results)]
    result = load(tmp_path, json.dumps({"metadata": {"timeunit": "seconds"}, "results": results}))
    assert [row.cost for row in result.rows] == [2000, 0.005, 1500, None, None]
    assert list(result.table.status[3:]) == ["wrong", "invalid"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_kernel_tuner_cache_opens(tmp_path, pack):
    result = load(tmp_path, pack(json.dumps(CACHE).encode()))
    assert (result.best, result.study.device_name) == ({"block_size_x": 64}, "Test GPU")
    assert [(r.status, r.cost, r.spread_ms) for r in result.rows] == [
        ("ok", 2, 1),
        ("fault", None, None),
        ("ok", 1.5, 0),
    ]
    with pytest.raises(kl.Error, match="no code"):
        result.kernel  # noqa: B018


def test_a_cache_cut_at_any_byte_keeps_its_whole_entries(tmp_path):
    text = json.dumps(CACHE)
    start = text.index('"32": {')
    for end in range(start, len(text)):
        assert len(load(tmp_path, text[:end]).rows) == min(3, text[start:end].count("}"))
    assert len(load(tmp_path, gzip.compress(text.encode(), 0)[:-20]).rows) == 2


@pytest.mark.parametrize(
    "text",
    [
        "N,time_ms\n8,1234.5\n16,0.5\n32,\n",
        "\ufeffN;time_ms\r\n8;1.234,5\r\n16;0,5\r\n32;\r\n",
        'sep=,\nMy runs,,\n,,\n N , Time (ms) ,\n8,"1,234.50",\n,,\n16,5E-01,\n32,#N/A,\n,,\n',
        "N\ttime_ms\tnote\r8\t1 234,5\tslow\r16\t0,5\r32",
        'time_ms,N\n"1234,5",8\n"0,5",16\n,32',
        ",N,time,compile_time\n0,8,1234.5,3\n1,16,0.5,4\n2,32,ErrorConfig,5\n",
    ],
)
def test_csv_opens_however_a_spreadsheet_saved_it(tmp_path, text):
    rows = (Row({"N": 8}, "ok", 1234.5), Row({"N": 16}, "ok", 0.5), Row({"N": 32}, "failed"))
    assert load(tmp_path, text).rows == rows


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "no header"),
        ("N,seconds\n1,2\n", "time_ms or model_cycles"),
        ("N;time_ms\n8;1,234\n", "line 2 has 1,234, which may be 1234 or 1.234"),
        ("N,time_ms\n8,1,5\n", "line 2 has more cells"),
        ("N,time_ms\n8,fast\n", "line 2 has 'fast' for time_ms"),
        ("N,time_ms\n8,-1\n", "line 2 is ok, but its cost is -1"),
        ("N,time_ms\n8,0\n", "line 2 is ok, but its cost is 0"),
        ("N,time_ms\n8,1\n16,2\nMin:,1\n", "line 4, Min:, looks like a summary"),
        ("N,time_ms\n,1\n", "line 2 has no value for N"),
        ("N,status,time_ms\n8,great,1\n", "line 2 has the status 'great'"),
        ("N,time_ms,model_cycles\n8,1,\n9,,2\n", "mixes"),
        ("N,time_ms,format_version\n8,1,2\n", "later kernellab"),
        ("N,time_ms\n".encode("utf-16"), "CSV UTF-8"),
        (gzip.compress(b"N,time_ms\n8,1.25\n", 0)[:-10], "cut short"),
        ('{"results": [{"times": {}}]}', "'configuration' is missing"),
        ('{"results": 3}', "wrong kind of value"),
        ('{"results": [', "not valid JSON"),
        ('{"metadata": {"kernellab": {"format_version": 2}}, "results": []}', "later kernellab"),
        (json.dumps(CACHE).replace("2.0", "2.0.0"), "not valid JSON"),
        ("[]", "holds no results"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, contents, message):
    with pytest.raises(kl.ArgumentError, match=message):
        load(tmp_path, contents)


def test_bad_paths_are_refused(tmp_path):
    result = kl.TuneResult(STUDY, ROWS)
    with pytest.raises(kl.ArgumentError, match=r"\.json"):
        result.save(tmp_path / "r.xlsx")
    with pytest.raises(kl.ArgumentError, match="No such file"):
        result.save(tmp_path / "missing" / "r.csv")
    with pytest.raises(kl.ArgumentError, match="No such file"):
        kl.load(tmp_path / "r.csv")
