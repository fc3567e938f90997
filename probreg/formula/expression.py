"""One factor of a formula: a column, or Python code over columns.

Reading an expression runs nothing. probreg evaluates it itself, and not through
formulaic, so that it knows exactly which columns are used, whatever their names.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache
from keyword import iskeyword
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from probreg.errors import DataError
from probreg.tables.numeric_text import quoted


class Rewriter(ast.NodeTransformer):
    """Do arithmetic in float64, and route each `stateful` transform through ``_stateful``.

    Left alone, integer powers would overflow and ``True + True`` would be ``True``.
    """

    def __init__(self, stateful: Collection[str]) -> None:
        self.stateful = stateful
        self.transforms: list[str] = []
        self.calls: list[ast.Call] = []

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Sub):
            return _call("_minus", node.left, node.right)
        if isinstance(node.op, ast.Add | ast.Mult | ast.Pow | ast.Div):
            node.left, node.right = _call("_float", node.left), _call("_float", node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Invert):
            node.operand = _call("_truth", node.operand)
        elif not isinstance(node.operand, ast.Constant):
            node.operand = _call("_float", node.operand)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = getattr(node.func, "id", "")
        if name != "C":
            node.args = [_call("_widen", argument) for argument in node.args]
        if name in self.stateful:
            node.args.insert(0, ast.Constant(len(self.transforms)))
            node.func = ast.Name("_stateful", ast.Load())
            self.transforms.append(name)
            self.calls.append(node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in ("pow", "mul", "add", "sub"):
            node.value = _call("_float", node.value)
        return node


def _call(helper: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


def _widen(value: Any) -> Any:
    """Turn a column of integers or booleans into floats."""
    exact = getattr(getattr(value, "dtype", None), "kind", "O") in "biu"
    return value.astype(float) if exact and np.ndim(value) else value


def _float(value: Any) -> Any:
    if isinstance(value, list | tuple | str | bytes):
        raise TypeError("arithmetic needs numbers")
    return float(value) if isinstance(value, int) else _widen(value)


def _minus(left: Any, right: Any) -> Any:
    """Subtract whole numbers before rounding them, as timestamps in nanoseconds need."""
    rounded = _float(left) - _float(right)
    whole = all(np.asarray(value).dtype == np.int64 for value in (left, right))
    return _float(left - right) if whole and np.all(np.abs(rounded) < 2.0**62) else rounded


def _truth(value: Any) -> Any:
    """Make ``~flag`` mean "not" for a column of zeros and ones too."""
    return value.astype(bool) if hasattr(value, "astype") else not value


HELPERS = {helper.__name__: helper for helper in (_widen, _float, _minus, _truth)}
"""What the rewritten code calls."""


SPLINES = ("bs", "cr", "cs", "cc")
CURVES = ("poly", *SPLINES)
"""The transforms that make several columns of one quantity."""

SMOOTH = "s"
STATEFUL = frozenset({"center", "scale", "standardize", *CURVES, SMOOTH})
"""The transforms that learn something from the training rows."""

MODULES = frozenset({"np", "contr"})
CONTRASTS = frozenset({"Treatment", "Sum", "Poly", "Helmert", "Diff"})
_TYPES = frozenset({"float", "int", "bool", "str"})

_PIECE = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([^\W\d]\w*)""")
_ALIAS = re.compile(r"_column_(\d+)_")


@dataclass(frozen=True)
class Expression:
    label: str
    """The factor's name in formulaic's spelling."""
    columns: tuple[str, ...]
    source: str | None = None
    """Python, with ``_column_j_`` for ``columns[j]``. None for a bare column."""

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls(name, (name,))

    @classmethod
    def python(cls, text: str) -> Expression:
        hidden: list[str] = []
        try:
            tree = ast.parse(_hide_names(text, hidden).strip(), mode="eval")
            label = _show_names(ast.unparse(tree), list(map(_in_label, hidden)))
            finder = _ColumnFinder(tree, hidden)
            source = ast.unparse(finder.visit(tree))
            compile(source, "<formula>", "eval")  # parsing alone lets a repeated keyword pass
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise DataError(
                f"{text!r} in the formula is not valid Python ({getattr(error, 'msg', error)}). "
                "Correct it, with any column name that has spaces or symbols in `backticks`."
            ) from error
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise DataError(
                f"In {text}, ^ is Python's exclusive or, not a power. "
                f"Write {text.replace('^', '**')}."
            )
        return cls(label, tuple(finder.columns), source)

    @property
    def tree(self) -> ast.Expression:
        return ast.parse(self.source or "_column_0_", mode="eval")

    @property
    def text(self) -> str:
        """The factor as it would be typed in a formula."""
        if self.source is None:
            return _in_label(self.label)
        body = self.tree.body
        code = self.code_of(body) if any(map(iskeyword, self.columns)) else self.label
        is_call = isinstance(body, ast.Call) and code.endswith(")")
        return code if is_call and code[0] != "(" else f"{{{code}}}"

    @property
    def operand(self) -> str:
        """The factor as it would be typed inside ``I(...)``, beside an operator."""
        if self.source is None:
            return quoted(self.label)
        return f"({self.text[1:-1]})" if self.text.startswith("{") else self.text

    def code_of(self, node: ast.expr) -> str:
        """Write a part of `tree` as Python in a formula, with the columns' own names."""
        return _show_names(ast.unparse(node), list(map(quoted, self.columns)))

    @cached_property
    def whole_column(self) -> str | None:
        """The column whose values it takes as they stand, if it is ``g`` or ``C(g, ...)``."""
        match self.tree.body:
            case ast.Name() as name if is_column(name):
                return self.columns[0]
            case ast.Call(ast.Name("C"), [data, *_]) if is_column(data) and len(self.columns) == 1:
                return self.columns[0]
        return None

    @cached_property
    def function(self) -> str | None:
        """The name of the function that it is a call of, if it is one."""
        body = self.tree.body
        return getattr(body.func, "id", None) if isinstance(body, ast.Call) else None

    @cached_property
    def has_arithmetic(self) -> bool:
        return any(isinstance(node, ast.BinOp) for node in ast.walk(self.tree))

    @cached_property
    def fewest_columns(self) -> int:
        """A lower bound on a spline's columns, from the ``df`` or ``knots`` that it spells out."""
        call = self.tree.body
        if self.function not in SPLINES or not isinstance(call, ast.Call):
            return 0
        options = dict(zip(("df", "knots"), call.args[1:], strict=False))
        options.update({str(keyword.arg): keyword.value for keyword in call.keywords})
        match options:
            case {"df": ast.Constant(int(df))}:
                return df - 1  # it may give one up to the intercept
            case {"knots": ast.List(knots)}:
                return len(knots) - 1
        return 0

    @property
    def code(self) -> CodeType:
        return _compile(self).code

    @property
    def calls(self) -> tuple[CodeType, ...]:
        """The code of each of `transforms`: the least that will call it."""
        return _compile(self).calls

    @property
    def transforms(self) -> tuple[str, ...]:
        """The stateful transforms that it calls, innermost first; each has its own state."""
        return _compile(self).transforms if self.source else ()


Token: TypeAlias = Expression | str
Term: TypeAlias = tuple[Expression, ...]


def is_column(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and bool(_ALIAS.fullmatch(node.id))


def replace_strings(text: str, replacement: Callable[[str], str]) -> str:
    """Replace each quoted string, quotes and all. Names in backticks are left alone."""
    return _PIECE.sub(lambda match: replacement(match[1]) if match[1] else match[0], text)


def _hide_names(text: str, hidden: list[str]) -> str:
    """Alias the names that Python cannot read, or would respell (as it does the micro sign)."""

    def alias(match: re.Match[str]) -> str:
        literal, ticked, word = match.groups()
        if literal or (word and word.isascii() and not _ALIAS.fullmatch(word)):
            return match[0]
        hidden.append(word or ticked)
        return f" _column_{len(hidden) - 1}_ "

    return _PIECE.sub(alias, text)


def _in_label(name: str) -> str:
    """Coefficients' names, which saved files hold, leave a keyword such as ``yield`` unquoted."""
    return name if iskeyword(name) else quoted(name)


def _show_names(source: str, names: list[str]) -> str:
    def restore(match: re.Match[str]) -> str:
        alias = _ALIAS.fullmatch(match[3] or "")
        return names[int(alias[1])] if alias else match[0]

    return _PIECE.sub(restore, source)


class _ColumnFinder(ast.NodeTransformer):
    """Tell columns from functions by position, so that a column may be named ``C`` or ``scale``."""

    def __init__(self, tree: ast.AST, hidden: list[str]) -> None:
        self.hidden = hidden
        self.columns: list[str] = []
        nodes = list(ast.walk(tree))
        self.local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
        }
        self.not_columns = {name for node in nodes for name in _non_columns(node)}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node in self.not_columns or node.id in self.local:
            return node
        alias = _ALIAS.fullmatch(node.id)
        return self._column(self.hidden[int(alias[1])] if alias else node.id)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name("Q"), args=[ast.Constant(str(name))]):
                return self._column(name)
        return self.generic_visit(node)

    def _column(self, name: str) -> ast.Name:
        if name not in self.columns:
            self.columns.append(name)
        return ast.Name(f"_column_{self.columns.index(name)}_", ast.Load())


def _non_columns(node: ast.AST) -> list[ast.AST]:
    """List the names directly under `node` that are functions, modules, contrasts or types."""
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in MODULES:
        return [node.value]
    if not isinstance(node, ast.Call):
        return []
    options = [*node.args, *(keyword.value for keyword in node.keywords)]
    if getattr(node.func, "id", None) == "C":
        return [node.func, *(o for o in options[1:] if getattr(o, "id", None) in CONTRASTS)]
    if getattr(node.func, "attr", None) == "astype":
        return [o for o in options if getattr(o, "id", None) in _TYPES]
    return [node.func]


class _Compiled(NamedTuple):
    code: CodeType
    transforms: tuple[str, ...]
    calls: tuple[CodeType, ...]


@lru_cache(maxsize=1024)
def _compile(expression: Expression) -> _Compiled:
    rewriter = Rewriter(STATEFUL)
    tree = ast.fix_missing_locations(rewriter.visit(expression.tree))
    # A call that may read a lambda's or a comprehension's variable cannot be run alone.
    has_locals = any(isinstance(node, ast.Lambda | ast.comprehension) for node in ast.walk(tree))
    parts = [tree if has_locals else ast.Expression(call) for call in rewriter.calls]
    calls = tuple(compile(part, "<formula>", "eval") for part in parts)
    return _Compiled(compile(tree, "<formula>", "eval"), tuple(rewriter.transforms), calls)
