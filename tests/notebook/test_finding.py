"""Reading CUDA out of Python without running it."""

import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from kernellab.notebook.finding import Source, Unchecked, find_sources

KERNEL = 'extern "C" __global__ void k(float* y) { *y = oops; }'


def find(*cells):
    return find_sources({str(index): text for index, text in enumerate(cells)})


def run(*cells):
    """The source that IPython would really hand to CuPy."""
    given = []
    cp = SimpleNamespace(RawKernel=lambda code, *_, **__: given.append(code))
    cp.RawModule = cp.RawKernel
    names = {"cp": cp}
    for cell in cells:
        exec(TransformerManager().transform_cell(cell), names)
    return given


def typed_at(source, word, cells):
    start = source.code.value.index(word)
    span = source.code.span(start, start + len(word))
    return cells[int(span.cell)][span.start : span.end]


RESOLVED = {
    "inline": [f"k = cp.RawKernel(r'''\n{KERNEL}\n''', 'k')"],
    "variable": [f"code = '{KERNEL}'\nk = cp.RawKernel(code, 'k')"],
    "another cell": [f"code: str = '{KERNEL}'", "x = 1", "m = cp.RawModule(code=code)"],
    "escapes": ['k = cp.RawKernel("\\t// \\u00e9\\x41\\101\\N{BULLET}\\n\\\\ \\" \\\n oops", "k")'],
    "tabs and emoji": ["k = cp.RawKernel('''\t/* 🚀 é */\toops''', 'k')"],
    "blank lines with spaces": ["k = cp.RawKernel('''a\n    \n\t\n  oops''', 'k')"],
    "neighbours": ["k = cp.RawKernel(\n    'int a;\\n'  # one\n    r'oops\\n',\n    'k')"],
    "sum": ["head = '#define N 4\\n'", "code = head + 'int a;'\ncode += 'oops'\ncp.RawKernel(code, 'k')"],
    "f-string": ["n = 2 ** 4\nt = 'float'\ncp.RawKernel(f'{t} a[{n * 2}]; {{ oops }} {0.5:.3f}', 'k')"],
    "percent": ["cp.RawKernel('%(t)s a = 7 %% %(n)d; oops' % {'t': 'int', 'n': 3}, 'k')"],
    "format": ["t = '{} a[{n}]; {{ oops }}'\ncp.RawKernel(t.format('int', n=3), 'k')"],
    "replace": ["cp.RawKernel(' TYPE a; oops '.replace('TYPE', 'int').strip(), 'k')"],
    "join": ["cp.RawKernel('\\n'.join(['int a;', 'oops']), 'k')"],
    "template": ["from string import Template\ncp.RawKernel(Template('$t oops').substitute(t='int'), 'k')"],
    "dedent": ["import textwrap\ncp.RawKernel(textwrap.dedent('''\n    int a;\n      oops\n'''), 'k')"],
    "function": ["def make():\n    code = 'oops'\n    return cp.RawKernel(code, 'k')\nmake()"],
    "comprehension": [
        "ts = {'all': ['int', 'long']}",
        "cp.RawKernel(' '.join(f'{t} a{n};' for t in ts['all'] for n in (1, 2)) + 'oops', 'k')",
    ],
    "rebound": ["code = 'old'", "code = 'oops'; cp.RawKernel(code, 'k')", "code = 'later'"],
}


@pytest.mark.parametrize("cells", RESOLVED.values(), ids=RESOLVED)
def test_source_is_what_python_would_make_and_remembers_its_place(cells):
    (source,) = find(*cells)
    assert [source.code.value] == run(*cells)
    assert typed_at(source, "oops", cells) == "oops"


@settings(max_examples=200, deadline=None, database=None)
@given(st.text("ab \t\n\\'\"#{}é🚀\x00", max_size=20), st.sampled_from([repr, ascii]))
def test_any_literal_is_read_as_python_reads_it(text, spell):
    cells = [f"cp.RawKernel({spell(text + ' oops')}, 'k')"]
    (source,) = find(*cells)
    assert source.code.value == text + " oops"
    assert typed_at(source, "oops", cells) == "oops"


@pytest.mark.parametrize(
    ("call", "as_cupy"),
    [
        ("cupy.RawKernel", True),
        ("import cupy as xp\nxp.RawKernel", True),
        ("from cupy import RawKernel\nRawKernel", True),
        ("try:\n    import cupy as xp\nexcept ImportError:\n    xp = None\nxp.RawKernel", True),
        ("kl.RawKernel", False),
        ("import kernellab as cp\ncp.RawKernel", False),
        ("from kernellab import RawKernel\n%time k = RawKernel", False),
    ],
)
def test_library_is_told_by_the_import(call, as_cupy):
    (source,) = find(f"{call}('{KERNEL}', 'k')")
    assert source.as_cupy == as_cupy


def test_settings_are_read():
    kernel, module = find(
        "flags = ('-DA=1',)\nn = 4",
        "cp.RawKernel('a', 'k', flags + (f'-DN={n}',))",
        "kl.RawModule(code='b', name_expressions=['k<int>'], defines={'T': n}, arch='sm_90')",
    )
    assert (kernel.options, kernel.kernel.value) == (("-DA=1", "-DN=4"), "k")
    assert (module.name_expressions, module.defines, module.arch) == (("k<int>",), (("T", 4),), "sm_90")


@pytest.mark.parametrize(
    "cell",
    [
        f"k = cp.RawKernel(r'''\n{KERNEL}\n",
        f"k = cp.RawKernel(r'''{KERNEL}''', ",
        f"k = cp.RawKernel(r'''{KERNEL}''', 'k",
        f"x = np.zeros((3,\nk = cp.RawKernel(r'''{KERNEL}''', 'k')",
        f"for i in\ncode = '''{KERNEL}'''\nprint('unclosed\nk = cp.RawKernel(code, 'k')\nk((1,), ",
        f"!ls\n%matplotlib inline\nk = cp.RawKernel('{KERNEL}', 'k')\nk.",
        f"k = = cp.RawKernel('{KERNEL}', 'k')",
    ],
)
def test_half_typed_python_around_the_string(cell):
    (source,) = find(cell)
    assert source.code.value.strip() == KERNEL
    assert typed_at(source, "oops", [cell]) == "oops"


def test_no_prefix_of_a_cell_gives_a_source_that_was_never_meant():
    cell = "n = 4\nk = cp.RawKernel('''int a[%d];''' % n, 'k', options=('-DA=1',))\nk((1,), (1,), ())"
    for end in range(cell.index("% n") + 1, len(cell) + 1):
        assert all(item.code.value == "int a[4];" for item in find(cell[:end]) if isinstance(item, Source))


@pytest.mark.parametrize(
    "cell",
    [
        "cp.RawKernel(f'__global__ void k({ctype()} a)', 'k')",
        "cp.RawKernel('__global__ %s' % kind, 'k')",
        "cp.RawKernel(open('k.cu').read(), 'k')",
        "t = 'int'\nfor t in types:\n    cp.RawKernel(f'{t} a;', 'k')",
        "t = 'int'\n[cp.RawKernel(f'{t} a;', 'k') for t in types]",
        "t = 'int'\ndef make(t):\n    return cp.RawKernel(f'{t} a;', 'k')",
        "t = 'int'\nif wide:\n    t = 'long'\ncp.RawKernel(f'{t} a;', 'k')",
        "flags = []\nflags.append('-DA')\ncp.RawKernel('int a = A;', 'k', flags)",
        "cp.RawKernel('int a = A;', 'k', **settings)",
        "cp.RawKernel('int a;', 'k', backend='nvcc')",
        "cp.RawModule(code='int a;', jitify=True)",
        "template = '__global__ void k($T a) {}'",
        "%%cuda -D N={pick()}\nint a[N];",
        "s = 'x'\n" + "s = s + s\n" * 40 + "cp.RawKernel(s, 'k')",
        "cp.RawKernel(f'{9 ** 9 ** 9} {1:999999999}', 'k')",
    ],
)
def test_what_only_running_would_tell_is_not_checked(cell):
    (item,) = find(cell)
    assert isinstance(item, Unchecked)
    assert not item.mistake


def test_no_python_is_run(tmp_path):
    trace = tmp_path / "ran"
    find(
        f"import this\ncp.RawKernel(f'{{open(r\"{trace}\", \"w\")}}' + str(open(r'{trace}', 'w')), 'k')",
        f"%%cuda -D A={{open(r'{trace}', 'w')}}\n",
    )
    assert not trace.exists()
    assert "this" not in sys.modules


def test_other_cells_are_left_alone():
    assert find("x = 1", f"%%writefile k.py\ncp.RawKernel('{KERNEL}', 'k')", "# cp.RawKernel('a', 'k')") == []


def test_magic_line_is_line_one_and_takes_known_values():
    (source,) = find("tile = 8", "%%cuda -D T=$tile -DU={tile * 2} --arch sm_90 -Xptxas -O1\nint a;")
    assert source.code.value == "\nint a;"
    assert (source.defines, source.arch) == ((("T", "8"), ("U", "16")), "sm_90")
    assert source.options == ("-Xptxas=-O1",)
