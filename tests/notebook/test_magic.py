"""Running `%%cuda` cells."""

import numpy as np
import pytest

import kernellab as kl

FILL = "__global__ void fill(int* y) { *y = VALUE; }"


def run(shell, cell, cell_id=None):
    shell.run_cell(cell, cell_id=cell_id).raise_error()


def result_of(kernel):
    y = np.zeros(1, np.int32)
    kernel(1, 1, (y,))
    return int(y[0])


def test_binds_each_kernel_and_shows_its_launch(shell, capsys):
    run(shell, f'%%cuda\n#define VALUE 3\n{FILL}\nextern "C" __global__ void other(float x, int n) {{}}')
    assert result_of(shell.user_ns["fill"]) == 3
    shown = capsys.readouterr().out
    assert "fill(grid, block, (y,))" in shown
    assert "other(grid, block, (x, n))" in shown
    assert "<div" not in shown


@pytest.mark.parametrize(
    "flag", ["-D VALUE=7", "-DVALUE=7", "-D 'VALUE=3 + 4'", "-D VALUE={3 + 4}", "-DVALUE=$n"]
)
def test_define_replaces_the_sources_own(shell, flag):
    run(shell, "n = 7")
    run(shell, f"%%cuda {flag}\n#define VALUE 3\n{FILL}")
    assert result_of(shell.user_ns["fill"]) == 7


def test_include_directory_arch_name_and_options(shell, tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "v.h").write_text("#define VALUE 5")
    run(
        shell,
        f"%%cuda -I 'my headers' --arch sm_86 --name m --use_fast_math -std c++20\n#include <v.h>\n{FILL}",
    )
    module = shell.user_ns["m"]
    assert module.arch == "sm_86"
    assert module.options[1:] == ("--use_fast_math", "-std=c++20")
    assert result_of(module.get_function("fill")) == 5


def test_namespaces_templates_and_keywords(shell):
    shell.user_ns["taken"] = "mine"
    run(
        shell,
        """%%cuda
namespace a { __global__ void k(int* y) { *y = 1; } }
namespace b { __global__ void k(int* y) { *y = 2; } }
namespace taken { __global__ void only(int* y) { *y = 3; } }
namespace { __global__ void hidden(int* y) { *y = 4; } }
template <class T, int N> __global__ void scale(T* y) { *y = N; }
__global__ void pass(int* y) { *y = 6; }""",
    )
    names = ("a.k", "b.k", "only", "hidden", "scale['int', 5]", "pass_")
    assert [result_of(shell.ev(name)) for name in names] == [1, 2, 3, 4, 5, 6]
    assert shell.user_ns["taken"] == "mine"
    assert "k" not in shell.user_ns


@pytest.mark.parametrize(("top", "line"), [("%%cuda\n", 3), ("\n\n%%cuda\n", 5), ("%%time\n%%cuda\n", 4)])
def test_error_fails_the_cell_at_the_editors_line(shell, capsys, top, line):
    with pytest.raises(kl.CompileError) as failure:
        run(shell, f"{top}  \n{FILL}")
    (diagnostic,) = failure.value.diagnostics
    assert (diagnostic.line, diagnostic.column) == (line, FILL.index("VALUE") + 1)
    assert "Traceback" not in capsys.readouterr().out


@pytest.mark.parametrize("cell_id", ["a", None])
@pytest.mark.parametrize(
    ("broken", "error"),
    [
        (f"%%cuda --name m\n{FILL}", kl.CompileError),
        (f"%%cuda --name m --background\n{FILL}", kl.CompileError),
        (f"%%cuda --name m\n{FILL.replace('__global__', '__globl__')}", kl.CompileError),
        (f"%%cuda --name m -D\n{FILL}", kl.ArgumentError),
    ],
)
def test_old_names_raise_the_error(shell, cell_id, broken, error):
    run(shell, "%%cuda\n__global__ void bystander(int* y) { *y = 9; }", "b")
    run(shell, f"%%cuda --name m -D VALUE=1\n{FILL}", cell_id)
    shell.run_cell(broken, cell_id=cell_id)
    for use in ("fill(1, 1, (np.zeros(1, np.int32),))", "m.get_function('fill')", "fill.signature"):
        with pytest.raises(error):
            shell.ev(use)
    assert result_of(shell.user_ns["bystander"]) == 9
    run(shell, f"%%cuda -D VALUE=2\n{FILL}", cell_id)
    assert result_of(shell.user_ns["fill"]) == 2


def test_failed_cell_takes_no_name_from_data(shell):
    shell.user_ns["fill"] = [1, 2]
    assert not shell.run_cell(f"%%cuda\n{FILL}").success
    assert shell.user_ns["fill"] == [1, 2]


def test_background_returns_before_the_compiler(shell, tmp_path):
    slow = f"__global__ void slow(float* y) {{ {'*y = sinf(*y);' * 150} }} // {tmp_path}"
    run(shell, f"%%cuda --background --name m -DVALUE=8\n{slow}\n{FILL}")
    assert shell.user_ns["m"].status == "compiling"
    assert result_of(shell.user_ns["fill"]) == 8


def test_header_cell_changes_what_later_compiles_see(shell):
    user = f'%%cuda\n#include "value.cuh"\n{FILL}'
    run(shell, "%%cuda --header value.cuh\n#define VALUE 1")
    run(shell, user)
    first = shell.user_ns["fill"]
    run(shell, "%%cuda --header value.cuh\n#define VALUE 2")
    run(shell, user)
    assert (result_of(first), result_of(shell.user_ns["fill"])) == (1, 2)


def test_host_code_is_said_not_to_have_run(shell, capsys):
    program = "int main() { int* y; cudaMalloc(&y, 4); fill<<<1, 1>>>(y); }"
    run(shell, f"%%cuda -DVALUE=1\n#include <stdio.h>\n{FILL}\n{program}")
    shown = capsys.readouterr().out
    assert "Host code was not run: main" in shown
    assert "fill(grid, block, (y,))" in shown


def test_every_launch_that_is_shown_runs(shell, capsys):
    run(
        shell,
        """%%cuda
namespace a { __global__ void k(int* y) { *y += 1; } }
namespace np { __global__ void only(int* y) { *y += 2; } }
namespace b { __global__ void k(int* y) { *y += 4; } }
__global__ void over(int* y) { *y += 8; }
__global__ void over(int* y, int n) { *y += n; }
template <class T, int N> __global__ void add(T* y) { *y += N; }
template __global__ void add<int, 32>(int*);""",
    )
    shown = capsys.readouterr().out
    run(shell, f"grid, block, y, n, T, N = 1, 1, np.zeros(1, np.int32), 16, 'int', 64\n{shown}")
    assert shell.user_ns["y"][0] == 127


def test_warnings_are_shown(shell, capsys):
    run(shell, "%%cuda\n__global__ void k() { int unused; }")
    assert 'line 2: warning: variable "unused"' in capsys.readouterr().out


@pytest.mark.parametrize("line", ["-D", "word", "--name 1x", "--header", "--header h --name m", "-D 'A"])
def test_bad_first_line_gives_the_usage(shell, line):
    with pytest.raises(kl.ArgumentError, match="Usage: %%cuda"):
        run(shell, f"%%cuda {line}\n{FILL}")


def test_status_is_plain_text_in_a_terminal(shell):
    shell.run_cell("%%cuda\n__global__ void watched() { nothing; }")
    text = repr(shell.ev("kl.status()"))
    assert "CPU device" in text
    assert any("watched" in line and "failed" in line and "nothing" in line for line in text.splitlines())


def test_unload_and_reload(shell):
    run(shell, "%unload_ext kernellab")
    assert shell.find_cell_magic("cuda") is None
    run(shell, "%reload_ext kernellab")
    run(shell, f"%%cuda -DVALUE=4\n{FILL}")
    assert result_of(shell.user_ns["fill"]) == 4


def test_a_kernel_that_its_cell_dropped_does_not_run(shell):
    run(shell, f"%%cuda -D VALUE=1\n{FILL}", "cell")
    run(shell, "kept = fill")
    run(shell, f"%%cuda -D VALUE=2\n{FILL.replace('fill', 'filll')}", "cell")
    with pytest.raises(kl.ArgumentError, match="defined fill no longer does"):
        result_of(shell.user_ns["fill"])
    assert (result_of(shell.user_ns["kept"]), result_of(shell.user_ns["filll"])) == (1, 2)


def test_the_output_names_variables_and_stays_short(shell, capsys):
    kernels = "\n".join(f"__global__ void k{n}(float* in) {{ *in = gain; }}" for n in range(25))
    run(shell, f"%%cuda\n__constant__ float gain;\n{kernels}")
    shown = capsys.readouterr().out
    assert shown.count("(grid, block, (in_,))") == 20
    assert "and 5 more kernels" in shown
    assert "afresh: gain" in shown


@pytest.mark.parametrize("cell_id", ["cell", None])
def test_a_kernel_that_a_macro_declares_never_runs_old_code(shell, cell_id):
    def cell(value, flags=""):
        macro = "#define MAKE(n, v) __global__ void add_##n(int* y) { *y = v; }"
        return f"%%cuda {flags}\n{macro}\nMAKE(b, {value})"

    run(shell, cell(1), cell_id)
    run(shell, cell(2, "--background"), cell_id)
    assert result_of(shell.user_ns["add_b"]) == 2
    assert shell.run_cell(cell("oops"), cell_id=cell_id).error_in_exec
    with pytest.raises(kl.CompileError):
        result_of(shell.user_ns["add_b"])


@pytest.mark.parametrize(
    "edited", [f"--header fill.cuh\n{FILL}", f"-D VALUE=2\nnamespace a {{ {FILL} }} namespace b {{ {FILL} }}"]
)
def test_a_name_that_its_cell_no_longer_binds_raises(shell, edited):
    run(shell, f"%%cuda -D VALUE=1\nnamespace a {{ {FILL} }}", "cell")
    run(shell, f"%%cuda {edited}", "cell")
    with pytest.raises(kl.ArgumentError, match="no longer"):
        result_of(shell.user_ns["fill"])
