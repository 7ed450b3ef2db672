"""The user's headers: `%%cuda --header` cells and files.

They are found and read here, and handed to NVRTC from memory. NVRTC never opens one, so the cache's key
covers all that a compile saw.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernellab.compiler.options import parse_options
from kernellab.compiler.request import MAIN, SOURCE_LIMIT, Header, Request, read_source
from kernellab.compiler.source.tokens import clean, directives, remembered

TOTAL_LIMIT = 64 << 20  # characters in all of a request's headers
_PATH = re.compile(r'"[^"\n]+"|<[^>\n]+>')
_HEADER_PATH = re.compile(r'["<][^"<>\n]+\.(?:h|hh|hpp|hxx|cuh|cu|inc|inl)[">]')

_cells: dict[str, str] = {}


def set_header(name: str, text: str | None) -> None:
    """Make `text` what later compiles get for `#include "name"`. None forgets the name."""
    if text is None:
        _cells.pop(os.path.normpath(name), None)
    else:
        _cells[os.path.normpath(name)] = clean(text)


def headers() -> dict[str, str]:
    return dict(_cells)


def pinned(request: Request, typed: Mapping[str, str] | None = None) -> Request:
    """`request` with its headers as they are now, so that its later variants see the same ones.

    `typed` holds header cells that have not been run yet, to be used in place of those that have.
    """
    if request.headers is not None:
        return request
    cells = (
        _cells | {os.path.normpath(name): clean(text) for name, text in typed.items()} if typed else _cells
    )
    return replace(request, headers=headers_of(request, cells))


def is_toolkit(directory: str) -> bool:
    """Whether an include path is an installed CUDA toolkit's, which NVRTC may read for itself."""
    return any(os.path.exists(os.path.join(directory, above, "cuda_runtime.h")) for above in ("", ".."))


def safe_name(path: str) -> str:
    return re.sub(r"[^\w.+-]", "_", os.path.basename(path), flags=re.ASCII) or "_"


def headers_of(request: Request, cells: Mapping[str, str] = _cells) -> tuple[Header, ...]:
    if request.headers is not None:
        return request.headers
    if len(request.code) > SOURCE_LIMIT or not (spellings := _spellings(request.code)):
        return ()
    given = " ".join((*request.options, *(value for _, value in request.defines)))
    spellings += tuple(_HEADER_PATH.findall(given))
    paths = [os.path.expanduser(path) for path in parse_options(request.options).include_paths]
    paths = [path for path in paths if not is_toolkit(path)]
    paths += [os.path.join(request.directory, path) for path in paths if request.directory]
    cells = {} if request.as_cupy else cells

    found: dict[str, tuple[str, str, list[tuple[str, str]]]] = {}  # by where it came from
    names: set[str] = set()
    size = 0
    pending = [(MAIN, request.directory, spellings)]
    for includer, directory, wanted in pending:
        for spelling in wanted:
            place = _locate(spelling, directory, paths, cells, from_file=includer != MAIN)
            if place is None or size > TOTAL_LIMIT:
                continue
            if place not in found:
                try:
                    text = cells[place] if place in cells else read_source(Path(place))
                except OSError:
                    continue  # NVRTC reports it at its #include
                name = safe_name(place)
                name = f"{len(found)}/{name}" if name in names or name == request.filename else name
                names.add(name)
                size += len(text)
                found[place] = (name, text, [])
                pending.append(
                    (name, os.path.join(request.directory, os.path.dirname(place)), _spellings(text))
                )
            found[place][2].append((includer, spelling))
    return tuple(Header(name, text, tuple(links)) for name, text, links in found.values())


def _locate(
    spelling: str, directory: str, paths: list[str], cells: Mapping[str, str], *, from_file: bool
) -> str | None:
    """A cell's name or a file's real path. A cell wins, except over a header's own neighbour."""
    path = spelling[1:-1].replace("\\", "/")
    neighbour = [directory] if spelling[0] == '"' else []
    cell = os.path.normpath(path) if cells else None
    if cell in cells and not (from_file and neighbour and _is_elsewhere(directory, path)):
        return cell
    candidates = (os.path.join(folder, path) for folder in (*neighbour, *paths, *[""] * os.path.isabs(path)))
    return next((os.path.realpath(file) for file in candidates if os.path.isfile(file)), None)


def _is_elsewhere(directory: str, path: str) -> bool:
    return os.path.abspath(directory) != os.getcwd() and os.path.isfile(os.path.join(directory, path))


@remembered(64 << 20)
def _spellings(text: str) -> tuple[str, ...]:
    """What `text` may include, with the quotes or angles. Any branch of an #if may be the one taken."""
    found = []
    for directive in directives(clean(text)) if "include" in text or "define" in text else ():
        if directive.keyword == "include":
            found += _PATH.findall(directive.argument)[:1] or ['""']  # a macro, which an option may define
        elif "__has_include" in directive.argument:
            found += _PATH.findall(directive.argument)
        elif directive.keyword == "define":
            found += _HEADER_PATH.findall(directive.argument)
    return tuple(dict.fromkeys(found))
