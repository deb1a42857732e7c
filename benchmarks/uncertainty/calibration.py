"""Bias, coverage and false positives of what topica reports. See docs/effects.md."""

import argparse
import json
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import topica
from topica.analysis.alignment import assign
from topica.analysis.recovery import recover
from topica.fitted.ranking import cosine
from uncertainty import cells, wording

Scores = dict[str, float]
RATIO, RATE = "{:.2f}", "{:.0%}"
# Each is a mean over the corpora, but a size is the sum of the estimates over that of the truths.
COLUMNS = {
    "Size": RATIO,
    "Covered": RATE,
    "False": "{:.1%}",
    "Warned": RATE,
    "Composition": RATIO,
    "Shift": RATE,
    "Shares": RATE,
    "Words": RATE,
    "Prevalence": RATE,
    "Coefficients": RATE,
    "Spread": RATIO,
    "eta": RATIO,
}
UNIDENTIFIED = "The documents can hardly tell", "These topics share many words"


def score(model: str, design: str, planted: cells.Planted, fit: Any) -> Scores:
    order = assign(cosine(planted.topic_word, fit.topic_word), 0.0)[1]
    recovered = recover(fit, order, planted.topic_word, planted.doc_topic)
    names = {"Shares": "shares", "Words": "top words", "Prevalence": "prevalence"}
    scores = {column: recovered[name].covered.mean() for column, name in names.items()}
    scores |= score_effects(planted, fit, order) | score_priors(model, design, fit, order)
    if model != "LDA":
        true = cells.LOGIT_EFFECT * cells.DIRECTION
        true = true if model == "STM" else np.log1p(cells.DIRECTION / 2)
        rows = fit.coefficient_table().query("term == 'x'").iloc[order]
        scores["Coefficients"] = covers(rows, true)
    return scores


def score_effects(planted: cells.Planted, fit: Any, order: np.ndarray) -> Scores:
    """A size is set against the same regression on the true shares, which takes out most noise."""
    metadata = planted.corpus.metadata
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = topica.estimate_effect(fit, cells.FORMULA, metadata).table
    composed = topica.estimate_effect(fit, cells.FORMULA, metadata, method="composition").table
    x, theirs = (t.query("term == 'x'").iloc[order[:2]] for t in (table, composed))
    design = np.column_stack([np.ones(len(metadata)), metadata])
    return {
        "truth": np.linalg.lstsq(design, planted.doc_topic)[0][1] @ cells.DIRECTION,
        "Size": x["estimate"].fillna(0) @ cells.DIRECTION[:2],
        "Composition": theirs["estimate"].fillna(0) @ cells.DIRECTION[:2],
        "Covered": covers(x, planted.effect[:2]),
        "False": (table.query("term == 'z'")["p_value"].dropna() < 0.05).mean(),
        "Warned": any(str(w.message).startswith(UNIDENTIFIED) for w in caught),
    }


def score_priors(model: str, design: str, fit: Any, order: np.ndarray) -> Scores:
    """Learned over planted: `eta`, and alpha's sum or the standard deviation of the logits."""
    priors, size = fit.priors, cells.NUM_TOPICS
    if model == "STM":
        root = priors["scale_tril"][order]
        spread = np.sqrt(np.square(root - root.mean(0)).sum() / (size - 1)) / cells.LOGIT_SD
    else:
        alpha = np.broadcast_to(priors["alpha"], fit.num_topics)
        if model == "DMR":
            logs = fit.fitted_docs.design(cells.FORMULA) @ fit.estimates["coefficients"]
            alpha = alpha * np.exp(logs).mean(0)
        spread = alpha.sum() / (size * cells.ALPHA)
    return {"Spread": spread, "eta": priors["eta"] / cells.DESIGNS[design].eta}


def covers(rows: pd.DataFrame, truth: np.ndarray) -> float:
    return float(((rows["lower"] <= truth) & (truth <= rows["upper"])).mean())


def pair(model: str, design: str, method: str, first: int) -> list[Scores]:
    """Two corpora, which are also compared: they are two samples of one population."""
    fits = {number: cells.fitted(model, design, number, method) for number in (first, first + 1)}
    scores = [score(model, design, cells.plant(model, design, n), fit) for n, fit in fits.items()]
    shift = topica.compare(*fits.values()).prevalence_shift
    scores[1]["Shift"] = (shift["shift"].abs() > 1.96 * shift["se"]).mean()
    return scores


def cell(model: str, design: str, method: str, args: argparse.Namespace) -> Iterator[Scores]:
    for first in range(0, args.corpora, 2):
        path = args.keep and args.keep / f"{model}.{design}.{method}.{first}.json"
        if path and path.exists():
            yield from json.loads(path.read_text())
        elif not args.kept_only:
            scores = pair(model, design, method, first)
            if path:
                path.write_text(json.dumps(scores, default=float))
            yield from scores


def row(model: str, design: str, scores: list[Scores]) -> str:
    means = pd.DataFrame(scores, dtype=float).mean().reindex([*COLUMNS, "truth"])
    means[["Size", "Composition"]] /= means["truth"]
    shown = [form.format(x) if np.isfinite(x := means[c]) else "" for c, form in COLUMNS.items()]
    return f"| {' | '.join([model, design, str(len(scores)), *shown])} |"


def main() -> None:
    parser, models = argparse.ArgumentParser(description=__doc__), [*cells.MODELS, *wording.STUDIES]
    add = parser.add_argument
    add("--corpora", type=int, default=100, help="in each cell; default: 100")
    add("--models", nargs="+", choices=models, default=models)
    add("--designs", nargs="+", choices=list(cells.DESIGNS), default=list(cells.DESIGNS))
    add("--methods", nargs="+", choices=["auto", "svi"], default=["auto", "svi"])
    add(
        "--keep",
        type=Path,
        help="a folder that keeps the scores, so that a rerun goes on from them",
    )
    add("--kept-only", action="store_true", help="show only the scores that the folder has")
    args = parser.parse_args()
    if args.kept_only and not args.keep:
        parser.error("--kept-only needs --keep")
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", UserWarning)
    print(f"| {' | '.join(['Model', 'Corpus', 'n', *COLUMNS])} |\n{'|---' * (len(COLUMNS) + 3)}|")
    for method, model, design in product(args.methods, args.models, args.designs):
        if model in cells.MODELS and (scores := list(cell(model, design, method, args))):
            print(row(model + ", SVI" * (method == "svi"), design, scores), flush=True)
    for model in args.models:
        if model in wording.STUDIES and not args.kept_only:
            design, study = wording.STUDIES[model]
            print(row(model, design, [study(r) for r in range(args.corpora)]), flush=True)
