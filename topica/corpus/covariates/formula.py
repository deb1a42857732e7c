"""Reading formulas without running them.

Each variable, such as `s(day)`, is checked against a small grammar and computed here with NumPy.
formulaic expands the terms and chooses the contrasts, and sees only placeholder names.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

MAX_LENGTH = 10_000
MAX_VARIABLE_LENGTH = 300
MAX_TERMS = 2_000
MAX_ORDER = 5

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')|`(?P<quoted>[^`]+)`|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)
    |(?P<name>(?:[^\W\d]|\.\w)[\w.]*)|(?P<symbol>%in%|\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
_TERM_SYMBOLS = {"+", "-", "*", ":", "/", "^", "**", "%in%", "(", ")"}
_FUNCTIONS: dict[str, Any] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "sqrt", "exp", "abs")},
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_FACTORS = ("C", "factor", "as.factor", "relevel")
_HELP = (
    "A formula may use columns (in `backticks` if the name has spaces), s(x, df=10), bs(x, df=5), "
    f"C(x, ref='level'), and arithmetic inside {', '.join(_FUNCTIONS)}. "
    "Compute anything else as a metadata column."
)

# A column name, a constant, or a NumPy function followed by its arguments.
Expression = str | float | tuple[Any, ...]
# The variables multiplied together in one block of columns, each with whether it drops its
# reference level. The intercept is the empty block.
Block = tuple[tuple[int, bool], ...]


@dataclass(frozen=True)
class Variable:
    """One operand of a formula."""

    source: str
    label: str
    role: str  # "column" (its type decides), "factor", "number" or "spline"
    expression: Expression
    reference: Any = None
    df: int | None = None
    degree: int | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_columns(self.expression)))


def _columns(expression: Expression) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, tuple):
        for argument in expression[1:]:
            yield from _columns(argument)


def compute(expression: Expression, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Evaluate an expression in float64; where any step is undefined the result is NaN."""
    if isinstance(expression, str):
        return columns[expression]
    if isinstance(expression, float):
        return np.asarray(expression)
    arguments = [compute(argument, columns) for argument in expression[1:]]
    with np.errstate(all="ignore"):
        result = np.asarray(expression[0](*arguments), dtype=np.float64)
    for argument in arguments:  # a comparison would hide a NaN
        result = np.where(np.isnan(argument), np.nan, result)
    return result


def parse_variable(source: str) -> Variable:
    """Check one operand against the grammar, and return what it asks for."""
    try:
        if len(source) > MAX_VARIABLE_LENGTH:
            raise ValueError(f"it is longer than {MAX_VARIABLE_LENGTH} characters")
        return _Reader(source).variable()
    except (SyntaxError, ValueError, OverflowError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise ValueError(f"Cannot use {source[:80]!r} in a formula: {reason}. {_HELP}") from None


class _Reader:
    """Walks Python's syntax tree of an operand whose names and strings have been set aside."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = list(_TOKEN.finditer(source))

    def variable(self) -> Variable:
        code = " ".join(
            token[0].replace("^", "**") if token.lastgroup in ("number", "symbol") else f"_{i}"
            for i, token in enumerate(self.tokens)
        )
        node = ast.parse(code, mode="eval").body
        function = self.name(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and function in _FACTORS:
            given = self.arguments(node, "x", "ref")
            column = self.name(given["x"])
            reference = self.reference(given["ref"]) if "ref" in given else None
            return Variable(self.source, column, "factor", column, reference)

        expression: Expression
        label, role, options = self.source, "number", {}
        if isinstance(node, ast.Call) and function in ("s", "bs"):
            given = self.arguments(node, "x", "df", "degree")
            role, expression = "spline", self.expression(given.pop("x"))
            options = {name: self.literal(value) for name, value in given.items()}
            if any(type(value) is not int for value in options.values()):
                raise ValueError("df and degree are whole numbers")
            if function == "bs":
                options.setdefault("df", options.get("degree", 3))
        else:
            expression = self.expression(node)
            if isinstance(expression, str):
                label, role = expression, "column"
        if not list(_columns(expression)):
            raise ValueError("it names no column")
        return Variable(self.source, label, role, expression, **options)

    def token(self, placeholder: str) -> re.Match[str]:
        if not re.fullmatch(r"_\d+", placeholder):
            raise ValueError("it holds a character that needs backticks")
        return self.tokens[int(placeholder[1:])]

    def name(self, node: ast.expr) -> str:
        token = self.token(node.id) if isinstance(node, ast.Name) else None
        if token is None or token.lastgroup == "text":
            raise ValueError("a plain name is needed")
        return token["name"] or token["quoted"]

    def literal(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            token = self.token(node.id)
            if token.lastgroup == "text":
                return token[0][1:-1]
            if token[0] in ("True", "TRUE", "False", "FALSE"):
                return token[0].startswith("T")
        elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return node.value
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            value = self.literal(node.operand)
            if not isinstance(value, str):
                return -value
        raise ValueError("a setting must be a number or a quoted string")

    def arguments(self, call: ast.Call, *names: str) -> dict[str, ast.expr]:
        given = dict(zip(names, call.args, strict=False))
        given |= {self.token(item.arg or "")[0]: item.value for item in call.keywords}
        complete = len(given) == len(call.args) + len(call.keywords) and names[0] in given
        if not complete or not given.keys() <= set(names):
            raise ValueError(f"{self.name(call.func)} takes the arguments ({', '.join(names)})")
        return given

    def reference(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Call):  # formulaic's spelling, and patsy's
            keyword = {"contr.treatment": "base", "Treatment": "reference"}.get(
                self.name(node.func)
            )
            if keyword is None:
                raise ValueError("only treatment contrasts are offered")
            node = self.arguments(node, keyword)[keyword]
        return self.literal(node)

    def expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name():
                return self.name(node)
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return (_OPERATORS[type(op)], self.expression(operand))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return (_OPERATORS[type(op)], self.expression(a), self.expression(b))
            case ast.Call():
                name = self.name(node.func)
                if name.removeprefix("np.") not in _FUNCTIONS:
                    raise ValueError(f"the function {name} is not offered there")
                argument = self.expression(self.arguments(node, "x")["x"])
                return (_FUNCTIONS[name.removeprefix("np.")], argument)
        raise ValueError("it is not plain arithmetic")


class Formula:
    """A one-sided formula, split into its variables and the terms that combine them."""

    def __init__(self, text: str) -> None:
        from formulaic import Formula as Parsed
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        if len(text) > MAX_LENGTH:
            raise ValueError(f"A formula may have at most {MAX_LENGTH} characters.")
        skeleton, variables = _split(text)
        try:
            small = _count_terms(DefaultFormulaParser().get_ast(skeleton)) <= MAX_TERMS
            self._terms: Any = Parsed(skeleton) if small else []
        except (FormulaicError, RecursionError, StopIteration, TypeError):
            raise ValueError(
                f"Cannot read the formula {text!r}. Join its terms with +, * or :, as in "
                f"'~ party * s(day)'. {_HELP}"
            ) from None
        if not small or any(len(term.factors) > MAX_ORDER for term in self._terms):
            raise ValueError(
                f"The formula {text!r} expands to more than {MAX_TERMS} terms, or multiplies "
                f"more than {MAX_ORDER} variables in one. Use fewer interactions."
            )
        if len(self._terms) == 0:
            raise ValueError(f"The formula {text!r} has no terms; '~ 1' is the intercept alone.")
        used = {factor.expr for term in self._terms for factor in term.factors}
        self._names = [f"v{i}" for i in range(len(variables)) if f"v{i}" in used]
        self.variables = [variables[int(name[1:])] for name in self._names]
        self.mentioned = [column for variable in variables for column in variable.columns]

    def blocks(self, is_factor: Sequence[bool]) -> tuple[Block, ...]:
        """Return the blocks of a design with no redundant contrast."""
        samples = [pd.Categorical(["a", "b"]) if flag else [0.0, 1.0] for flag in is_factor]
        frame = pd.DataFrame(dict(zip(self._names, samples, strict=True)), index=[0, 1])
        spec = self._terms.get_model_matrix(frame, context={}).model_spec
        return tuple(
            tuple((self._names.index(f.factor.expr), bool(f.reduced)) for f in scoped.factors)
            for term in spec.structure
            for scoped in term.scoped_terms
        )


def _split(text: str) -> tuple[str, list[Variable]]:
    """Replace each variable by v0, v1, ..., leaving only the operators between terms."""
    tokens = list(_TOKEN.finditer(text))
    if any(token[0] == "~" for token in tokens[1:]):
        raise ValueError(f"Write the formula {text!r} with nothing before '~', as in '~ party'.")
    parts: list[str] = []
    variables: dict[tuple[Any, ...], tuple[int, Variable]] = {}
    at = 1 if tokens and tokens[0][0] == "~" else 0
    if at == len(tokens):
        raise ValueError("The formula is empty; '~ 1' is the intercept alone.")
    while at < len(tokens):
        first = tokens[at]
        is_power = bool(parts) and parts[-1] in ("^", "**") and first[0] in list("2345")
        if first.lastgroup in ("name", "quoted"):
            if first["name"] and at + 1 < len(tokens) and tokens[at + 1][0] == "(":
                at, depth = at + 1, 1
                while depth and at + 1 < len(tokens):
                    at += 1
                    depth += {"(": 1, ")": -1}.get(tokens[at][0], 0)
            new = parse_variable(text[first.start() : tokens[at].end()])
            meaning = (new.role, new.expression, new.reference, new.df, new.degree)
            parts.append(f"v{variables.setdefault(meaning, (len(variables), new))[0]}")
        elif first[0] in _TERM_SYMBOLS | {"0", "1"} or is_power:
            parts.append(first[0])
        else:
            raise ValueError(f"Cannot use {first[0]!r} in the formula {text!r}. {_HELP}")
        at += 1
    return " ".join(parts), [variable for _, variable in variables.values()]


def _count_terms(node: Any) -> int:
    """Bound the work of expanding a syntax tree before formulaic starts on it."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_count_terms(argument) for argument in node.args]
    if node.operator.symbol in ("^", "**"):
        count = sizes[0] ** int(node.args[1].token if str(node.args[1]).isdigit() else MAX_ORDER)
    elif node.operator.symbol in ("*", ":"):
        count = sizes[0] * sizes[1] + (sum(sizes) if node.operator.symbol == "*" else 0)
    else:
        count = sum(sizes)
    return min(count, MAX_TERMS + 1)
