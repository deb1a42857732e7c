"""Covariate effects laid out as a journal prints regressions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from topica.analysis.effect_results import Effects
from topica.analysis.effect_views import check_effects, chosen_outcomes
from topica.corpus.covariates.design import Design
from topica.display import cards
from topica.fitted.display import given_names, shown_words
from topica.fitted.topics import check_count

STARS = (0.05, 0.01, 0.001)
MAX_COLUMNS = 5  # of topics, which is what a page holds under long names
MAX_DIGITS = 7  # a number that needs more is written with a power of ten


@dataclass(frozen=True)
class Figure:
    """A cell's number, with the text around it: stars, or the brackets of a standard error."""

    value: float
    digits: int
    before: str = ""
    after: str = ""

    def number(self) -> str:
        return format(self.value, ".1e" if self.digits > MAX_DIGITS else f"z,.{self.digits}f")

    def __str__(self) -> str:
        return f"{self.before}{self.number()}{self.after}"


Cell = str | Figure


@dataclass(frozen=True, repr=False)
class RegressionTable:
    """What `regression_table` returns. It prints, shows in a notebook, and goes to `export`."""

    _head: list[str]
    _body: list[list[Cell]]  # a row of estimates, then one of their standard errors
    _foot: list[list[Cell]]
    _note: str

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed, as text."""
        rows = [list(map(str, row)) for row in self._body + self._foot]
        return pd.DataFrame(rows, columns=self._head)

    def __repr__(self) -> str:
        rows = [self._head, *self.to_frame().to_numpy().tolist()]
        rows = [list(map(cards.printable, row)) for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, cards.printable(self._note)])

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        tables = {"Estimates": cards.cells(frame)}
        return cards.to_html(cards.Card("Covariate effects", [self._note], tables))


def regression_table(
    effects: Effects,
    topics: Any = None,
    *,
    terms: Iterable[str] | dict[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
) -> RegressionTable:
    """Estimates over their standard errors, with N and the number of clusters, for `export`.

    Up to five topics are columns. More are rows, unless there are more terms than topics.

    Parameters
    ----------
    effects : the result of `estimate_effect`
    topics : list of topic numbers or names, optional
        By default all that are not dead.
    terms : list or dict, optional
        Terms of ``effects.table``, or columns of the formula, in the order wanted. A dict also
        gives a term its label. By default all but those of splines, which mean nothing singly.
        The note names whatever is left out.
    digits : int
        Decimal places. A term gets more if its standard errors would round to zero.
    stars : bool
        Mark p < 0.05, 0.01 and 0.001. The p-values are the adjusted ones if `effects` has them.
    """
    check_effects(effects)
    keys, digits = chosen_outcomes(effects, topics), check_count(digits, "digits", 0)
    is_dead = effects._fit._dead() & (topics is None)
    dead = [key for key in keys if is_dead[list(effects._shown[key])].all()]
    dead = dead if len(dead) < len(keys) else []
    keys = [key for key in keys if key not in dead]
    labels = _chosen_terms(effects._design, terms)
    table = effects.table.set_index(["topic", "term"]).to_dict("index")
    tested = "p_adjusted" if "p_adjusted" in effects.table else "p_value"
    places = {term: _places([table[key, term]["se"] for key in keys], digits) for term in labels}

    def pair(key: Any, term: str) -> tuple[Cell, Cell]:
        row = table[key, term]
        if math.isnan(row["estimate"]):
            return "", ""
        marks = "*" * sum(row[tested] < level for level in STARS) * bool(stars)
        error = "" if math.isnan(row["se"]) else Figure(row["se"], places[term], "(", ")")
        return Figure(row["estimate"], places[term], after=marks), error

    cells, names = [[pair(key, term) for key in keys] for term in labels], _names(effects, keys)
    head, sides = ["Term", *names], list(labels.values())
    if len(keys) > max(MAX_COLUMNS, len(labels)):
        head, sides, cells = ["Topic", *sides], names, list(map(list, zip(*cells, strict=True)))
    body: list[list[Cell]] = []
    for side, pairs in zip(sides, cells, strict=True):
        body += [[side, *(x for x, _ in pairs)], ["", *(error for _, error in pairs)]]
    sizes = {"N": len(effects._data), "Clusters": _num_clusters(effects)}
    foot: list[list[Cell]] = [
        [name, *[Figure(size, 0)] * (len(head) - 1)] for name, size in sizes.items() if size
    ]
    remarks = [f"Dead topics are left out: {', '.join(map(str, dead))}."] * bool(dead)
    if any(x == "" for pairs in cells for x, _ in pairs):
        remarks.append("A blank cell has no estimate.")
    return RegressionTable(head, body, foot, _note(effects, labels, bool(stars), remarks))


def _places(errors: list[float], digits: int) -> int:
    """A slope for a day or a dollar is tiny, and would read as zero."""
    typical = np.median([error for error in errors if error > 0] or [1.0])
    return digits if round(typical, digits) else 1 - math.floor(math.log10(typical))


def _names(effects: Effects, keys: list[Any]) -> list[str]:
    """A topic's name, or without one its number and top words."""
    fit = effects._fit
    own = zip(given_names(fit), shown_words(fit, 3), strict=True)
    names = [name or f"Topic {k}: {', '.join(top)}" for k, (name, top) in enumerate(own)]
    names = [name.removesuffix(": ") for name in names]

    def label(key: Any) -> str:
        parts = effects._shown[key]
        unnamed = key in (parts[0], "+".join(map(str, parts)))
        return " + ".join(names[k] for k in parts) if unnamed else str(key)

    return list(map(label, keys))


def _num_clusters(effects: Effects) -> int:
    members = effects._regression.members
    return 0 if members is None else members.shape[0]


def _describe_terms(design: Design) -> dict[str, tuple[str, list[Any]]]:
    """For each term, a label such as "party: Green", and the formula's variables in it."""
    described = {}
    for name, column in zip(design.names, design._layout, strict=True):
        labels = []
        for i, j in column:
            part = design._parts[i]
            level = f"{part.factor.key}: {part.factor.levels[j]}" if part.factor else ""
            labels.append(level or part.name(j, False))
        variables = [design._parts[i].variable for i, _ in column]
        described[name] = " \N{MULTIPLICATION SIGN} ".join(labels) or name, variables
    return described


def _chosen_terms(design: Design, terms: Any) -> dict[str, str]:
    described = _describe_terms(design)
    if terms is None:
        plain = [t for t, (_, parts) in described.items() if all(v.role != "spline" for v in parts)]
        names = plain if set(plain) - {"Intercept"} else list(described)
        return {t: described[t][0] for t in sorted(names, key=lambda t: t == "Intercept")}
    chosen: dict[str, str] = {}
    for asked in [terms] if isinstance(terms, str) else terms:
        found = [t for t, (_, parts) in described.items() if any(asked in v.columns for v in parts)]
        if not (found := [asked] if asked in described else found):
            raise ValueError(
                f"{asked!r} is neither a term nor a column of the formula. The terms are "
                f"{list(described)}."
            )
        own = terms[asked] if isinstance(terms, dict) else None
        if own is not None and len(found) > 1:
            raise ValueError(f"{asked!r} has the terms {found}; give each its own label.")
        chosen |= {t: described[t][0] if own is None else str(own) for t in found}
    if not chosen:
        raise ValueError("terms is empty; leave it out to get the usual ones.")
    return chosen


def _note(effects: Effects, shown: dict[str, str], stars: bool, remarks: list[str]) -> str:
    design, regression = effects._design, effects._regression
    outcome = "Topic shares, from 0 to 1"
    if effects._link == "logit":
        outcome = "Log odds of topic shares (fractional logit)"
    kind = "Robust standard" if regression.robust else "Standard"
    kind = "Clustered standard" if _num_clusters(effects) else kind
    carried = ", including the topic model's uncertainty" * effects._fit._has_uncertainty
    parts = [f"{outcome}.", f"{kind} errors in parentheses{carried}."]
    if np.ptp(regression.weights) > 0:
        parts.append("Documents are weighted.")
    reduced = [design._parts[i].factor for block in design._blocks for i, less in block if less]
    if bases := list(dict.fromkeys(f"{x.levels[0]} for {x.key}" for x in reduced if x)):
        parts.append(f"Reference level{'s' * (len(bases) > 1)}: {', '.join(bases)}.")
    hidden = [
        " \N{MULTIPLICATION SIGN} ".join(variable.label for variable in variables) or term
        for term, (_, variables) in _describe_terms(design).items()
        if term not in shown
    ]
    if hidden:
        parts.append(f"Included but not shown: {', '.join(dict.fromkeys(hidden))}.")
    parts += remarks
    if stars:
        levels = ", ".join(f"{'*' * i} p < {level}" for i, level in enumerate(STARS, 1))
        methods = {"bh": "Benjamini-Hochberg", "by": "Benjamini-Yekutieli"}
        method = effects._adjust and methods.get(effects._adjust, effects._adjust.capitalize())
        parts.append(levels + (f", adjusted across all topics ({method})." if method else "."))
    return " ".join(parts)
