"""Reads a model's Python: what each statement needs, changes and writes, and which texts it holds."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_WRITES_CONTENT = re.compile(r"save(fig|txt)?|write(_text|_bytes|lines|rows?)?|dump|imwrite|imsave|ExcelWriter")
_EXPORTS = re.compile(r"to_(csv|excel|json|html|markdown|parquet|pickle|sql)")
_HAS_AN_EFFECT = re.compile(
    r"(os|shutil|subprocess)\.(replace|remove|copy\w*|move|run|call|check_\w+|Popen|system)$"
    r"|(^|\.)(mkdir|makedirs|rmtree|unlink|touch|make_archive|extractall|urlretrieve|post|put|commit|send\w*)$"
    r"|(os|Path\(\))\.rename$|^tools\.(?!fetch_url|web_search|file_search)|^review$"
)
_ONLY_SHOWS = {"head", "tail", "info", "describe", "sample", "value_counts", "unique", "sum", "to_string", "show"}


@dataclass(eq=False)
class Statement:
    source: str
    node: ast.stmt
    uses: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    """Names that it sets whatever they held."""
    changes: set[str] = field(default_factory=set)

    @property
    def calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self.node) if isinstance(node, ast.Call)]

    @property
    def is_a_definition(self) -> bool:
        return isinstance(self.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)

    @property
    def only_shows(self) -> bool:
        return isinstance(self.node, ast.Expr) and not self.changes and not self.has_an_effect

    @property
    def asserts_a_figure(self) -> bool:
        """It held for this run's data, and is no rule."""
        constants = (node.value for node in ast.walk(self.node) if isinstance(node, ast.Constant))
        return isinstance(self.node, ast.Assert) and any(isinstance(c, int | float) and c > 1 for c in constants)

    @property
    def writes_content(self) -> bool:
        return any(map(_writes_content, self.calls))

    @property
    def has_an_effect(self) -> bool:
        return self.writes_content or any(_HAS_AN_EFFECT.search(_dotted(call.func)) for call in self.calls)

    @property
    def replaced_files(self) -> list[str]:
        """The literal names of the files that it writes anew."""
        writes = [
            call for call in self.calls if _writes_content(call) and _name(call) != "write" and _mode(call) != "a"
        ]
        named = [getattr(call.func, "value", call) if _name(call).startswith("write_") else call for call in writes]
        firsts = [call.args[0] for call in named if isinstance(call, ast.Call) and call.args]
        return [first.value for first in firsts if isinstance(first, ast.Constant) and isinstance(first.value, str)]

    def texts(self) -> Iterator[str]:
        return (n.value for n in ast.walk(self.node) if isinstance(n, ast.Constant) and isinstance(n.value, str))


def statements(code: str, before_line: int | None = None) -> list[Statement]:
    try:
        nodes = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):
        return []
    lines, found = code.split("\n"), []
    for node in nodes:
        if before_line is None or (node.end_lineno or 0) < before_line:
            decorators = getattr(node, "decorator_list", [])
            above = lines[decorators[0].lineno - 1 : node.lineno - 1] if decorators else []
            found.append(_analysed("\n".join([*above, ast.get_source_segment(code, node) or ""]), node))
    return found


def _analysed(source: str, node: ast.stmt) -> Statement:
    statement = Statement(source, node)
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            (statement.uses if isinstance(part.ctx, ast.Load) else statement.changes).add(part.id)
        elif isinstance(part, ast.alias):
            statement.changes.add((part.asname or part.name).partition(".")[0])
        elif isinstance(part, ast.Subscript | ast.Attribute) and not isinstance(part.ctx, ast.Load):
            statement.changes.add(_root(part))
        elif isinstance(part, ast.Expr) and isinstance(call := part.value, ast.Call) and _name(call) not in _ONLY_SHOWS:
            handed = [_root(argument) for argument in call.args] if _name(call) not in ("print", "display") else []
            statement.changes.update([_root(call.func)] if isinstance(call.func, ast.Attribute) else handed)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        statement.binds = statement.changes = {node.name}
    elif isinstance(node, ast.Assign):
        statement.binds = {target.id for target in node.targets if isinstance(target, ast.Name)}
    elif isinstance(node, ast.Import | ast.ImportFrom):
        statement.binds = {alias.asname or alias.name for alias in node.names}
    return statement


def needed_for(roots: list[Statement], all_in_order: list[Statement]) -> list[Statement]:
    """The roots, and the earlier statements whose names they use."""
    kept: list[Statement] = []
    needed: set[str] = set()
    for statement in reversed(all_in_order):
        writes_again = statement.has_an_effect and not statement.binds and isinstance(statement.node, ast.Expr)
        if statement in roots or (statement.changes & needed and not writes_again):
            kept.append(statement)
            needed = (needed - statement.binds) | statement.uses | (statement.changes - statement.binds) & needed
    return kept[::-1]


def with_inputs(statement: Statement, sources: Mapping[str, str], pattern: re.Pattern[str], folders: set[str]) -> str:
    """The statement, with each input's value in a string replaced by the code that gives it.

    A folder's name may also be an ordinary word, so it counts only at the start of a path.
    """

    def pieces(text: str, is_whole: bool = True) -> list[ast.expr]:
        parts, found = pattern.split(text), list[ast.expr]()
        for at, part in enumerate(parts):
            starts_a_path = (
                parts[0] in ("", "./") and at == 1 and (parts[2].startswith("/") or (is_whole and not parts[2]))
            )
            if at % 2 and (part not in folders or starts_a_path):
                found.append(ast.FormattedValue(ast.parse(sources[part], mode="eval").body, -1))
            elif part:
                found.append(ast.Constant(part))
        return found

    class InputReplacer(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.expr:
            if not isinstance(node.value, str) or not pattern.search(node.value):
                return node
            only, *more = parts = pieces(node.value)
            if not any(isinstance(part, ast.FormattedValue) for part in parts):
                return node
            return only.value if isinstance(only, ast.FormattedValue) and not more else ast.JoinedStr(parts)

        def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
            """A repair's code reads the inputs already, and one may be named as its value is."""
            return node if _dotted(node.value) == "inputs" else self.generic_visit(node)

        def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
            each = (
                pieces(str(part.value), is_whole=False) if isinstance(part, ast.Constant) else [self.visit(part)]
                for part in node.values
            )
            return ast.JoinedStr([piece for parts in each for piece in parts])

    if not any(map(pattern.search, statement.texts())):
        return statement.source
    return ast.unparse(InputReplacer().visit(ast.parse(statement.source)))


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return f"{_dotted(node.func)}()" if isinstance(node, ast.Call) else getattr(node, "id", "")


def _name(call: ast.Call) -> str:
    return _dotted(call.func).rpartition(".")[2]


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _mode(call: ast.Call) -> str:
    """One of w, a and x, if it is given such a mode."""
    given = [
        *(call.args if _name(call) == "open" else ()),
        *(word.value for word in call.keywords if word.arg == "mode"),
    ]
    modes = (str(mode.value) for mode in given if isinstance(mode, ast.Constant))
    return next((mode[0] for mode in modes if re.fullmatch(r"[wax][bt+]*", mode)), "")


def _writes_content(call: ast.Call) -> bool:
    name = _name(call)
    is_to_a_file = not _dotted(call.func).startswith("sys.")
    exports = _EXPORTS.fullmatch(name) and (call.args or any("path" in (word.arg or "") for word in call.keywords))
    return bool(exports or (_WRITES_CONTENT.fullmatch(name) and is_to_a_file) or (name == "open" and _mode(call)))
