import numpy as np
import pandas as pd
import pytest

from topica.corpus.covariates.registry import freeze, from_json

X = np.array([1.0, 2.0, 4.0, 7.0, 8.0, 12.0])
DATA = pd.DataFrame(
    {"x": X, "pid.rep": X, "my age": X, "class": X, "log": X, "âge": X, "g": list("abcabc")}
)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ pid.rep", X),
        ("~ log(pid.rep)", np.log(X)),
        ("~ `my age`", X),
        ("~ np.sqrt(`my age`)", np.sqrt(X)),
        ("~ log(log) - x", np.log(X)),
        ("I(class * âge)", X**2),
        ("~ I(x**2)", X**2),
        ("~ I(-x^2 / 2 + 1e1)", 10 - X**2 / 2),
        ("~ I(x >= 4)", X >= 4),
        ("~ log1p(abs(x - 3))", np.log1p(abs(X - 3))),
        ("~ log(x) + log( x )", np.log(X)),
    ],
)
def test_names_and_arithmetic(formula, expected):
    matrix = freeze("design", formula, DATA).matrix(DATA)
    np.testing.assert_allclose(matrix, np.column_stack([np.ones(6), expected]))


@pytest.mark.parametrize(
    "term",
    [
        "C(g, ref='b')",
        'relevel(g, "b")',
        "C(g, contr.treatment(base='b'))",
        "C(g, Treatment(reference='b'))",
    ],
)
def test_a_chosen_reference_level(term):
    design = freeze("design", f"~ {term}", DATA)
    assert design.names == ("Intercept", "g[T.a]", "g[T.c]")
    assert design.matrix(DATA)[:3].tolist() == [[1, 1, 0], [1, 0, 0], [1, 0, 1]]


@pytest.mark.parametrize(
    "term",
    [
        "open(PATH, 'w')",
        "I(open(PATH, 'w'))",
        "{open(PATH, 'w')}",
        "s(x, df=open(PATH, 'w'))",
        "C(g, open(PATH, 'w'))",
        "np.savetxt(PATH, x)",
        "x.to_csv(PATH)",
        "I((x).to_csv(PATH))",
        "I([open(PATH, 'w') for a in x])",
        "I((lambda: open(PATH, 'w'))())",
    ],
)
def test_code_is_refused_whether_typed_or_saved(term, tmp_path):
    term = term.replace("PATH", repr(str(tmp_path / "written")))
    with pytest.raises(ValueError, match="Cannot use"):
        freeze("design", f"~ {term}", DATA)
    state = freeze("design", "~ x", DATA).to_json()
    state["variables"][0]["source"] = term
    with pytest.raises(ValueError, match="Cannot use"):
        from_json(state)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ X", "no column 'X'"),  # a variable of this module
        ("~ x - gg", "no column 'gg'"),
        ("g ~ x", "nothing before '~'"),
        ("~", "empty"),
        ("~ 0", "no terms"),
        ("~ x +", "Cannot read"),
        ("~ my age", "backticks"),
        ("~ .", "Cannot use '.'"),
        ("~ 2:x", "Cannot use '2'"),
        ("~ x + (1 | g)", r"Cannot use '\|'"),
        ("~ s(x", "Cannot use"),
        ("~ s(x, knots=3)", r"arguments \(x, df, degree\)"),
        ("~ s(x, df=2.5)", "whole numbers"),
        ("~ s(x, df=9)", "10 distinct values"),
        ("~ s(g)", "numbers or dates"),
        ("~ C(g, ref='B')", "'B' is not a level.*'a', 'b', 'c'"),
        ("~ log(x - 1)", "missing or infinite in documents 0"),
        ("~ I(sqrt(x - 2) > 1)", "missing or infinite in documents 0"),
        ("~ I(x + 9**9**9**9)", "missing or infinite"),
        ("*".join(f"x{i}" for i in range(40)), "more than 2000 terms"),
        ("((x + g + log)^5)^5", "more than 2000 terms"),
        ("x + " * 3000 + "x", "at most 10000 characters"),
    ],
    ids=lambda text: text[:25],
)
def test_mistakes_get_a_plain_message(formula, message):
    with pytest.raises(ValueError, match=message):
        freeze("design", formula, DATA)


def test_random_text_gives_a_design_or_a_value_error():
    rng = np.random.default_rng(0)
    pieces = [*"xgxg+*:/^()(),=~`'-.012 ", "s(", "I(", "C(", "df", "%in%", "**", "\n"]
    accepted = 0
    for _ in range(3000):
        try:
            design = freeze("design", "".join(rng.choice(pieces, rng.integers(1, 8))), DATA)
        except ValueError:
            continue
        accepted += 1
        assert np.linalg.matrix_rank(design.encode(DATA)) == len(design.names)
    assert accepted > 30
