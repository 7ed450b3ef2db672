import os
from dataclasses import replace

import pytest

from kernellab import compiler
from tests.compiler.helpers import build, errors, request, stored

USE = '#include "value.h"\n__global__ void k(int* y) { *y = VALUE; }'


@pytest.fixture(autouse=True)
def no_cells():
    yield
    for name in compiler.headers():
        compiler.set_header(name, None)


def test_running_a_header_cell_again_changes_later_compiles_only():
    compiler.set_header("value.h", "#define VALUE 1")
    earlier = compiler.pinned(request(USE))
    compiler.set_header("value.h", "#define VALUE 2")
    assert stored(build(USE)) == [2]
    assert stored(compiler.submit(replace(earlier, arch="sm_86")).wait()) == [1]
    typed = compiler.pinned(request(USE), {"value.h": "#define VALUE 3"})
    assert stored(compiler.submit(typed).wait()) == [3]
    assert errors(USE, as_cupy=True)


@pytest.mark.parametrize("first", ["", "#include <cooperative_groups.h>\n"], ids=["plain", "precompiled"])
def test_an_edit_is_seen_however_deep_and_whatever_the_clock_says(first, tmp_path):
    (tmp_path / "value.h").write_text(f'#pragma once\n{first}#include "sub/deep.h"\n')
    (tmp_path / "sub").mkdir()
    for value in (1, 2):
        (tmp_path / "sub/deep.h").write_text(f"#define VALUE {value}\n")
        os.utime(tmp_path / "sub/deep.h", (0, 0))
        assert stored(build(USE, directory=str(tmp_path))) == [value]


def test_a_missing_header_is_not_remembered_once_it_exists(tmp_path):
    assert errors(USE, directory=str(tmp_path))
    (tmp_path / "value.h").write_text("#define VALUE 1")
    assert stored(build(USE, directory=str(tmp_path))) == [1]


def test_namesakes_in_two_folders_stay_apart_and_one_file_stays_one(tmp_path):
    for folder, value in (("a", 1), ("b", 20)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "common.h").write_text(f"#pragma once\nconstexpr int {folder} = {value};\n")
        (tmp_path / folder / "use.h").write_text('#include "common.h"\n')
    code = """#include <use.h>
        #include "b/use.h"
        #include "b/../a/common.h"
        __global__ void k(int* y) { *y = a + b; }"""
    assert stored(build(code, directory=str(tmp_path), options=("-I", str(tmp_path / "a")))) == [21]


def test_a_header_that_a_macro_or_a_test_names_is_found(tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 4")
    by_macro = USE.replace('"value.h"', "FILE")
    assert stored(build('#define FILE "value.h"\n' + by_macro, directory=str(tmp_path))) == [4]
    assert stored(build(by_macro, defines={"FILE": '"value.h"'}, directory=str(tmp_path))) == [4]
    assert stored(build(f'#if __has_include("value.h")\n{USE}\n#endif', directory=str(tmp_path))) == [4]


def test_host_code_in_a_header_is_set_aside(tmp_path):
    text = "#include <stdio.h>\n#define VALUE 5\nvoid check(cudaError_t e) { puts(cudaGetErrorString(e)); }"
    (tmp_path / "value.h").write_text(text)
    assert stored(build(USE, directory=str(tmp_path))) == [5]


def test_a_pipe_or_a_loop_is_an_ordinary_error(tmp_path):
    os.mkfifo(tmp_path / "pipe.h")
    assert "not a file" in errors(f'#include "{tmp_path}/pipe.h"')[0].message
    (tmp_path / "value.h").write_text('#include "value.h"\n')
    assert errors(USE, directory=str(tmp_path))[0].line == 1


def test_a_library_that_knows_nvrtc_is_left_alone(tmp_path):
    library = """
        #ifdef __CUDACC_RTC__
        typedef int uint32_t;  // the lab's own would clash with this
        #else
        #include <cstdint>
        #endif
        #define VALUE (uint32_t(-1) < 0)"""
    for padding in ("", "\n" * 300_000):
        (tmp_path / "value.h").write_text(library + padding)
        assert stored(build(USE, directory=str(tmp_path))) == [1]
