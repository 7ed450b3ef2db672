"""What each name holds, on a walk through the notebook from top to bottom."""

from __future__ import annotations

import ast
from collections import ChainMap

from kernellab.notebook.finding.statements import Statement
from kernellab.notebook.finding.text import Unknown
from kernellab.notebook.finding.values import Evaluator, Imported

# The usual names work even if their import has been deleted, or is not typed yet.
_USUAL_NAMES = {
    "cp": "cupy",
    "cupy": "cupy",
    "kl": "kernellab",
    "kernellab": "kernellab",
    "dict": "builtins.dict",
    "tuple": "builtins.tuple",
}


class Scopes:
    def __init__(self) -> None:
        self.names = ChainMap[str, object]({name: Imported(path) for name, path in _USUAL_NAMES.items()})
        self._blocks: list[Statement] = []

    def leave_blocks(self, indent: int) -> None:
        """Close the blocks that a line with this indent is outside of."""
        while self._blocks and self._blocks[-1].indent >= indent:
            header, inner = self._blocks.pop(), self.names.maps.pop(0)
            if isinstance(header.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self._forget({header.node.name})
                continue
            # A branch or a loop may not have run. An import is the exception: it is often inside a `try`.
            for name, value in inner.items():
                if isinstance(value, Imported) or not isinstance(self.names.get(name), Imported):
                    self.names[name] = value if isinstance(value, Imported) else Unknown(name)

    def enter(self, statement: Statement) -> None:
        """Do what must precede a look at the statement's calls."""
        self.leave_blocks(statement.indent)
        if hasattr(statement.node, "body"):
            self._blocks.append(statement)
            self.names.maps.insert(0, {})
        # Parameters, and the variables of loops and comprehensions, hide the outer names.
        self._forget(statement.assigned - _targets(statement.node))

    def apply(self, statement: Statement, evaluator: Evaluator) -> None:
        self._forget({name for name in statement.mutated if isinstance(self.names.get(name), list | dict)})
        match statement.node:
            case ast.Import(names=aliases):
                self.names.update({alias.asname or alias.name: Imported(alias.name) for alias in aliases})
            case ast.ImportFrom(module=module, names=aliases):
                self.names.update({a.asname or a.name: Imported(f"{module}.{a.name}") for a in aliases})
            case ast.AugAssign(target=ast.Name(id=name), op=op, value=value):
                self._assign(name, ast.BinOp(ast.Name(name), op, value), evaluator)
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                for name in _targets(statement.node):
                    self._assign(name, value, evaluator)

    def _assign(self, name: str, value: ast.expr, evaluator: Evaluator) -> None:
        try:
            self.names[name] = evaluator.value(value)
        except Unknown as unknown:
            # A template keeps the name of the field that could not be filled, which says more than its own.
            self.names[name] = Unknown(
                *unknown.args if isinstance(value, ast.Constant | ast.BinOp) else [name]
            )

    def _forget(self, names: set[str] | frozenset[str]) -> None:
        self.names.update({name: Unknown(name) for name in names})


def _targets(node: ast.stmt) -> set[str]:
    """The plain names that an assignment gives its whole value to."""
    match node:
        case ast.Assign(targets=targets):
            return {target.id for target in targets if isinstance(target, ast.Name)}
        case ast.AugAssign(target=ast.Name(id=name)) | ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
    return set()
