"""Parses CEL into a tree. Operators become calls, and macros stay calls."""

import re
from typing import Any, NoReturn

from scheduler.plugins.devices.cel.values import INT_RANGE, UINT_RANGE, Uint

MAX_LENGTH = 10 * 1024
MAX_DEPTH = 250
"""These two are the API server's limits."""

_TOKEN = re.compile(
    r"""(?P<space>(?:[ \t\r\n\f]|//[^\n]*)+)
    |(?P<text>[bB]?(?:[rR](?:'''.*?'''|\"\"\".*?\"\"\"|'[^'\r\n]*'|"[^"\r\n]*")
        |'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'\r\n])*'|"(?:\\.|[^\\"\r\n])*"))
    |(?P<double>\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)
    |(?P<integer>(?:0x[0-9a-fA-F]+|\d+)[uU]?)
    |(?P<name>[A-Za-z_]\w*)
    |(?P<quoted_name>`[\w./ -]+`)
    |(?P<symbol>[=!<>]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"\\([xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_CONSTANTS = {"true": True, "false": False, "null": None}
_LEVELS = ("?", "||", "&&", "== != < <= > >= in", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}


class CompileError(Exception):
    pass


class Node:
    """What `value` and `children` hold depends on the kind.

    literal    the value
    name       the name
    member     whether it is optional; the container and the key. `a.b` is the same as `a['b']`.
    function   the name or the operator; the arguments
    method     the name; the receiver and then the arguments
    list       whether each item is optional; the items
    map        whether each entry is optional; keys and values in turn
    """

    __slots__ = ("children", "depth", "kind", "size", "value")

    def __init__(self, kind: str, value: Any, *children: "Node") -> None:
        self.kind, self.value, self.children = kind, value, children
        self.size: int = 1
        self.depth: int = 0
        for child in children:
            self.size += child.size
            self.depth = max(self.depth, child.depth + 1)
        if self.depth > MAX_DEPTH:
            raise CompileError(f"the expression is nested more than {MAX_DEPTH} deep")

    def dotted_name(self) -> str | None:
        """`a.b.c`, if that is all that the node is."""
        if self.kind == "name":
            return str(self.value)
        if self.kind == "member" and self.depth <= 2 and self.children[1].kind == "literal":
            prefix = self.children[0].dotted_name()
            return prefix and f"{prefix}.{self.children[1].value}"
        return None


def parse(expression: str) -> Node:
    if len(expression) > MAX_LENGTH:
        raise CompileError(f"the expression is longer than {MAX_LENGTH:,} characters")
    parser = _Parser(expression)
    tree = parser.expression()
    parser.expect("")
    return tree


class _Parser:
    """By precedence climbing. A level of nesting takes at most three of Python's 1,000 frames."""

    def __init__(self, source: str) -> None:
        self._tokens = (token for token in _TOKEN.finditer(source) if token.lastgroup != "space")
        self._kind, self._text, self._offset = "", "", 0
        self._nesting = 0
        self._advance()

    def _advance(self) -> str:
        passed = self._text
        if token := next(self._tokens, None):
            self._kind, self._text, self._offset = token.lastgroup or "", token[0], token.start()
        else:
            self._kind, self._text = "end", ""
        return passed

    def _accept(self, text: str) -> bool:
        if found := self._text == text:
            self._advance()
        return found

    def expect(self, text: str) -> None:
        if not self._accept(text):
            self._fail()

    def _fail(self) -> NoReturn:
        found = f"{self._text[:40]!r} at character {self._offset + 1}" if self._text else "end"
        raise CompileError(f"Syntax error: unexpected {found}")

    def expression(self, lowest: int = 0) -> Node:
        self._nesting += 1
        if self._nesting > MAX_DEPTH + 1:
            raise CompileError(f"the expression is nested more than {MAX_DEPTH} deep")
        tree = self._operand()
        while (level := _PRECEDENCE.get(self._text, -1)) >= lowest:
            operator = self._advance()
            operands = [tree, self.expression(level + 1)]
            if operator == "?":
                self.expect(":")
                operands.append(self.expression())
            while operator in ("&&", "||") and self._accept(operator):
                operands.append(self.expression(level + 1))
            tree = Node("function", operator, *operands)
        self._nesting -= 1
        return tree

    def _operand(self) -> Node:
        prefix, count = self._text, 0
        while prefix in ("!", "-") and self._accept(prefix):
            count += 1
        sign = ""
        if (prefix, count) == ("-", 1) and self._kind == "integer" and self._text[-1] not in "uU":
            sign, count = "-", 0  # The least int has no positive counterpart.

        if self._accept("("):
            tree = self.expression()
            self.expect(")")
        elif self._accept("["):
            tree = Node("list", *self._sequence("]"))
        elif self._accept("{"):
            tree = Node("map", *self._sequence("}"))
        elif self._kind in ("text", "double", "integer") or self._text in _CONSTANTS:
            tree = Node("literal", _literal(self._kind, sign + self._advance()))
        else:
            self._accept(".")
            name = self._name()
            tree = (
                Node("function", name, *self._sequence(")")[1:]) if self._accept("(") else Node("name", name)
            )

        while self._text in (".", "["):
            opening, optional = self._advance(), self._accept("?")
            if opening == "[":
                tree = Node("member", optional, tree, self.expression())
                self.expect("]")
                continue
            name = self._advance().strip("`") if self._kind == "quoted_name" else self._name()
            if not optional and self._accept("("):
                tree = Node("method", name, tree, *self._sequence(")")[1:])
            else:
                tree = Node("member", optional, tree, Node("literal", name))
        return Node("function", prefix, tree) if count % 2 else tree

    def _name(self) -> str:
        if self._kind != "name" or self._text in (*_CONSTANTS, "in"):
            self._fail()
        return self._advance()

    def _sequence(self, closing: str) -> tuple[Any, ...]:
        """Which entries are optional, and then the nodes."""
        optional, nodes = [], []
        while not self._accept(closing):
            optional.append(closing != ")" and self._accept("?"))
            nodes.append(self.expression())
            if closing == "}":
                self.expect(":")
                nodes.append(self.expression())
            if self._text != closing:
                self.expect(",")
        return optional, *nodes


def _literal(kind: str, text: str) -> Any:
    if kind == "name":
        return _CONSTANTS[text]
    try:
        if kind == "text":
            return _text(text)
        if kind == "double":
            if (double := float(text)) != float("inf"):
                return double
        else:
            digits = text.rstrip("uU")
            number = int(digits, 16 if "x" in digits else 10)
            if number in (INT_RANGE if digits == text else UINT_RANGE):
                return number if digits == text else Uint(number)
    except ValueError:
        pass
    raise CompileError(f"Syntax error: invalid literal {text[:40]!r}")


def _text(token: str) -> str | bytes:
    quoted = token.lstrip("bBrR")
    prefix = token[: -len(quoted)].lower()
    marks = 3 if quoted[:3] in ("'''", '"""') else 1
    body = quoted[marks:-marks].replace("\r\n", "\n").replace("\r", "\n")
    if "b" in prefix:  # Each character then stands for a byte, as each escape does.
        body = body.encode().decode("latin-1")
    if "r" not in prefix:
        body = _ESCAPE.sub(_unescaped, body)
    encoded = body.encode("latin-1" if "b" in prefix else "utf-8")  # It refuses a surrogate.
    return encoded if "b" in prefix else body


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code in _ESCAPED:
        return _ESCAPED[code]
    return chr(int(code, 8) if len(code) == 3 and code.isdigit() else min(int(code[1:], 16), 0x110000))
