"""Reads a question's code and all that it refers to: whose code it is, and its fingerprint.

A fingerprint hashes syntax trees, so it survives a new Python and an edited comment. It goes into
a public transcript, so it leaves out whatever may hold data: a variable that the code could
have written to, a long container, and one with an entry for each person.
"""

import ast
import dis
import linecache
import random
import re
import sys
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from datetime import date, timedelta
from enum import Enum
from functools import lru_cache, partial
from hashlib import sha256
from numbers import Number
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import attrs
import numpy as np

from ..transcripts import fields_of
from ..transcripts.records import Fingerprint, encode, key_of
from ._questions import Question

_PACKAGE = __name__.partition(".")[0]
_OURS = tuple(
    f"{_PACKAGE}.{layer}." for layer in ("mechanisms", "transcripts", "actors", "protocols")
)
_MOST_ITEMS = 256
_DEEPEST = 40
_DIGEST_BYTES = 16
_WRITING_STEPS = frozenset(
    {"STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_SUBSCR", "DELETE_ATTR"}
)
_WRITING_METHODS = re.compile(
    r"append(left)?|extend(left)?|add|update|insert|setdefault|pop.*|remove|discard|clear|put.*"
    r"|subtract|setattr|__setitem__|heappush|insort.*|at|fill"
)
_NOT_BEHAVIOUR = frozenset(
    {"ctx", "annotation", "returns", "type_comment", "type_params", "kind", "simple"}
)
_CONTAINERS = tuple, frozenset, list, set, dict, MappingProxyType, np.ndarray
_WRAPPERS: dict[type, Callable[[Any], list[Any]]] = {
    Question: lambda held: [held.form.function, *held.parameters.values()],
    partial: lambda held: [held.func, *held.args, *held.keywords.values()],
    MethodType: lambda held: [held.__func__, held.__self__],
    staticmethod: lambda held: [held.__func__],
    classmethod: lambda held: [held.__func__],
    property: lambda held: [held.fget],
    np.vectorize: lambda held: [held.pyfunc],
}
_ABSENT = object()


@attrs.frozen(eq=False)
class Code:
    """What was found in some functions.

    Attributes:
        fingerprint: `None` if all of it is the library's own code.
        functions: The code of every function that was met.
        is_constant: Nothing that it reads can change in place.
        reads_data: It refers to something with an entry for each person.
        variables: The value of each global or enclosing variable that it reads, by name.
    """

    fingerprint: Fingerprint | None
    functions: tuple[CodeType, ...]
    is_constant: bool
    reads_data: bool
    variables: dict[str, Any]
    bindings: list[tuple[Callable[[], Any], Any]]

    def is_current(self) -> bool:
        """False once a variable that it reads has been given another value."""
        for read, value in self.bindings:  # noqa: SIM110 (twice as fast, and called for every ask)
            if read() is not value:
                return False
        return True

    def generators(self) -> list[Any]:
        if not self.variables:
            return []  # and numpy.random need not be imported
        kinds = random.Random, np.random.Generator, np.random.RandomState
        held = (getattr(value, "__self__", value) for value in self.variables.values())
        return [v for v in held if isinstance(v, kinds) and not isinstance(v, random.SystemRandom)]


def read_code(function: Any, others: Iterable[Any] = (), people: Container[int] = ()) -> Code:
    """`others` are the classes and functions among a question's parameters.

    A container whose length is among `people` has an entry for each, so it is taken to be data.
    """
    reader = _Reader(_module_of(function).partition(".")[0], people)
    reader.read([function, *others])
    fingerprint = None
    if reader.is_foreign:
        texts, method = [_syntax(code, code.co_filename) for code in reader.hashed], "syntax"
        if None in texts:  # typed at a prompt, or edited since it was imported
            texts, method = list(map(_bytecode, reader.hashed)), str(sys.implementation.cache_tag)
        values = [value for value, is_fixed in reader.values if is_fixed or not reader.writes]
        digest = sha256(encode((texts, values))).digest()
        fingerprint = Fingerprint(0, method, digest[:_DIGEST_BYTES])
        fingerprint.key = key_of(fingerprint)
    return Code(
        fingerprint=fingerprint,
        functions=tuple(reader.functions),
        is_constant=all(is_fixed for _, is_fixed in reader.values),
        reads_data=reader.reads_data,
        variables=reader.variables,
        bindings=reader.bindings,
    )


class _Reader:
    """Follows functions to what they refer to, and notes each value that it meets in words."""

    def __init__(self, package: str, people: Container[int]) -> None:
        self._package, self._people, self._depth = package, people, 0
        self._seen: dict[int, Any] = {}
        self._attributes: set[str] = set()
        self._owners: list[tuple[Any, set[str]]] = []
        """An author's modules, classes and objects, each with its members not yet followed."""
        self.is_foreign = self.writes = self.reads_data = False
        self.functions: list[CodeType] = []
        self.hashed: list[CodeType] = []
        self.values: list[tuple[str, bool]] = []
        """Each value, and whether it is fixed: neither mutable nor inside something that is."""
        self.variables: dict[str, Any] = {}
        self.bindings: list[tuple[Callable[[], Any], Any]] = []

    def read(self, functions: Iterable[Any]) -> None:
        """Of an object it follows only the members that some code names: others may hold data."""
        self._visit_all(functions, is_fixed=True)
        while due := [
            (o, left, name) for o, left in self._owners for name in sorted(left & self._attributes)
        ]:
            for owner, left, name in due:
                left.remove(name)
                is_namespace = isinstance(owner, type | ModuleType)
                read = partial(
                    vars(owner).get if is_namespace else partial(getattr, owner), name, _ABSENT
                )
                self._visit_variable(name, read, is_fixed=is_namespace)

    def _is_authors(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package == _PACKAGE or (package in sys.stdlib_module_names and package != "__main__"):
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self._package or "-packages" not in file

    def _visit_all(self, values: Iterable[Any], is_fixed: bool) -> None:
        for value in values:
            if (words := _constant(value)) is not None:
                self.values.append((words, is_fixed))
            elif self._depth > _DEEPEST:
                self.is_foreign = True
                self.values.append(("", False))
            elif id(value) not in self._seen:
                self._seen[id(value)] = value  # held, so that no other object takes its id
                self._depth += 1
                self._visit(value, is_fixed)
                self._depth -= 1

    def _visit(self, value: Any, is_fixed: bool) -> None:
        kind: Any = value.__class__
        if kind is FunctionType:
            self._visit_function(value, is_fixed)
        elif kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
            self.writes |= bool(_WRITING_METHODS.fullmatch(value.__name__))
            self._visit_all([value.__name__, value.__self__], is_fixed)
        elif kind in _WRAPPERS:
            self._visit_all(_WRAPPERS[kind](value), is_fixed)
        elif kind in (BuiltinMethodType, np.ufunc) or hasattr(kind, "cache_info"):
            self.is_foreign = True
            self._visit_all([getattr(value, "__wrapped__", value.__name__)], is_fixed)
        elif issubclass(kind, type | ModuleType):
            self._visit_namespace(value, is_fixed)
        else:
            self._visit_instance(value, is_fixed)

    def _visit_instance(self, value: Any, is_fixed: bool) -> None:
        kind: Any = value.__class__
        module, is_authors = _module_of(kind), self._is_authors(_module_of(kind))
        if module.startswith(f"{_PACKAGE}.mechanisms.") and attrs.has(kind):
            given = [field.name for field in attrs.fields(kind) if field.init]
            self._visit_all([getattr(value, name) for name in given], is_fixed)
            return
        if is_authors or kind is SimpleNamespace:
            self._owners.append((value, {*(fields_of(value) or getattr(value, "__dict__", ()))}))
        if is_authors or not issubclass(kind, _CONTAINERS):
            self._visit_all([kind], is_fixed)
        is_fixed = is_fixed and issubclass(kind, tuple | frozenset)
        self.values.append(("[", is_fixed))
        is_container = issubclass(value.__class__, _CONTAINERS)
        has_rows = getattr(value, "ndim", 0) if hasattr(value.__class__, "ndim") else is_container
        size = len(value) if has_rows else -1
        if size in self._people:
            self.reads_data = True
        elif is_container and 0 < getattr(value, "size", size) <= _MOST_ITEMS:
            held = value.ravel().tolist() if issubclass(kind, np.ndarray) else value
            items: list[Any] = list(held.items() if issubclass(kind, Mapping) else held)
            if issubclass(kind, Mapping | set | frozenset):  # whose order may differ between runs
                items.sort(key=_first_constant)
            self._visit_all(items, is_fixed)

    def _visit_namespace(self, space: Any, is_fixed: bool) -> None:
        module: str = getattr(space, "__module__", None) or space.__name__
        if f"{module}.".startswith(_OURS):
            return
        self.is_foreign = True
        if not self._is_authors(module):
            self.values.append((space.__name__, is_fixed))
            return
        members: Mapping[str, Any] = space.__dict__
        special = [held for name, held in sorted(members.items()) if name.startswith("__")]
        self._owners.append((space, {name for name in members if not name.startswith("__")}))
        self._visit_all(
            [*getattr(space, "__bases__", ()), *filter(_is_written_out, special)], is_fixed
        )

    def _visit_function(self, function: FunctionType, is_fixed: bool) -> None:
        code, module = function.__code__, _module_of(function)
        self.functions.append(code)
        readers: dict[str, Callable[[], Any]] = {
            name: partial(_contents, cell)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        }
        if module.startswith(_OURS):
            self._visit_all([read() for read in readers.values()], is_fixed)
            return
        self.is_foreign = True
        if not self._is_authors(module):
            self._visit_all([function.__name__, getattr(function, "__wrapped__", None)], is_fixed)
            return
        uses = _uses(code)
        self.hashed.append(code)
        self.writes |= uses.writes
        self._attributes |= uses.attributes
        readers |= {name: partial(function.__globals__.get, name, _ABSENT) for name in uses.globals}
        for name in sorted(readers):
            if name in uses.assigned:
                self.values.append(("", False))
            else:
                self._visit_variable(name, readers[name], is_fixed)
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        self._visit_all(defaults, is_fixed)

    def _visit_variable(self, name: str, read: Callable[[], Any], is_fixed: bool) -> None:
        if (value := read()) is not _ABSENT:
            self.variables[name] = value
            self.bindings.append((read, value))
            self._visit_all([value], is_fixed)


def _first_constant(item: Any) -> str:
    return _constant(item[0] if item.__class__ is tuple and item else item) or ""


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _module_of(value: Any) -> str:
    """A function's globals say where it was written, even if `wraps` has renamed it."""
    names: dict[str, Any] = getattr(value, "__globals__", {})
    return str(names.get("__name__") or getattr(value, "__module__", None) or "")


def _is_written_out(member: Any) -> bool:
    """True for a special method, unless attrs, dataclasses or Python itself made it up.

    `__init__` has run before the question does, and may well refer to the data.
    """
    if member.__class__ is not FunctionType or re.search("init|annotate|new", member.__name__):
        return False
    is_made_up = member.__code__.co_filename.startswith(("<attrs", "<string>"))
    return not is_made_up and _module_of(member) == member.__module__


def _constant(value: Any) -> str | None:
    """An immutable scalar in words. The last digits of a float may differ between machines."""
    if isinstance(value, Enum):
        return value.name
    if issubclass(value.__class__, float | np.floating):
        return f"{value:.9g}f"
    if issubclass(value.__class__, np.generic):
        return repr(value.item())
    if type(value) is int:
        return hex(value)
    if value.__class__ is re.Pattern:
        return repr((value.pattern, int(value.flags)))
    is_scalar = value is None or isinstance(value, str | bytes | Number | range | date | timedelta)
    return ascii(value) if is_scalar else None


class _Uses(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    assigned: frozenset[str]
    writes: bool


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _with_inner(inner)


@lru_cache(1024)
def _uses(code: CodeType) -> _Uses:
    steps = [step for each in _with_inner(code) for step in dis.get_instructions(each)]

    def named(*kinds: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname in kinds)

    read, attributes = named("LOAD_GLOBAL", "LOAD_NAME"), named("LOAD_ATTR", "LOAD_METHOD")
    assigned = named("STORE_GLOBAL") | named("STORE_DEREF") & frozenset(code.co_freevars)
    writes = any(step.opname in _WRITING_STEPS for step in steps)
    writes = writes or any(map(_WRITING_METHODS.fullmatch, read | attributes))
    return _Uses(read, attributes, assigned, writes)


@lru_cache(1024)
def _bytecode(code: CodeType) -> str:
    def argument(step: dis.Instruction) -> Any:
        if isinstance(step.argval, CodeType):
            return _bytecode(step.argval)
        value: Any = step.argval
        return sorted(map(ascii, value)) if value.__class__ is frozenset else value

    return ascii([(step.opname, argument(step)) for step in dis.get_instructions(code)])


@lru_cache(1024)
def _syntax(code: CodeType, file: str) -> str | None:
    """The function's syntax tree in words, if its source is at hand and still compiles to it."""
    linecache.checkcache(file)
    try:
        statements, compiled = _parsed("".join(linecache.getlines(file)))
        line = code.co_firstlineno
        around = [
            each for each in statements if _first_line(each) <= line <= (each.end_lineno or 0)
        ]
        # A notebook compiles each statement alone, which can give other bytecode.
        for whole in (compiled, _compiled(around)):
            twins = [each for each in _with_inner(whole) if _is_at(each, code)]
            nodes = [node for each in around for node in ast.walk(each) if _is_at(node, code)]
            if len(nodes) == len(twins) and _bytecode(code) in (steps := [*map(_bytecode, twins)]):
                nodes.sort(key=lambda node: getattr(node, "col_offset", 0))
                node: Any = nodes[steps.index(_bytecode(code))]
                return ascii(_dumped([node.args, node.body]))
    except (SyntaxError, ValueError, RecursionError):
        pass
    return None


@lru_cache(16)
def _parsed(source: str) -> tuple[list[ast.stmt], CodeType]:
    with warnings.catch_warnings(action="ignore"):  # they were given when it was first compiled
        statements = ast.parse(source).body
    return statements, _compiled(statements)


def _compiled(statements: list[ast.stmt]) -> CodeType:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.Module(statements, []), "", "exec", flags, dont_inherit=True)


def _first_line(node: Any) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _is_at(found: ast.AST | CodeType, code: CodeType) -> bool:
    if isinstance(found, CodeType):
        return (found.co_name, found.co_firstlineno) == (code.co_name, code.co_firstlineno)
    if not isinstance(found, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    name = getattr(found, "name", "<lambda>")
    return (name, _first_line(found)) == (code.co_name, code.co_firstlineno)


def _dumped(node: Any) -> Any:
    """Like `ast.dump`, without docstrings and annotations, or the empty fields that Python adds."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, v) for name, v in ast.iter_fields(node) if name not in _NOT_BEHAVIOUR)
        kept = [(name, _dumped(v)) for name, v in fields if v is not None and v != []]
        if isinstance(node, ast.JoinedStr):
            kept = [_dumped(v) for v in node.values if getattr(v, "value", None) != ""]
        return type(node).__name__, kept
    if node.__class__ is not list:
        return node
    return [
        _dumped(each)
        for each in node
        if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
    ]
