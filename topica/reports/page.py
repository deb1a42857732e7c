"""The report: one HTML file with its data, style and script inside."""

import html
import json
import os
from typing import Any

import numpy as np

from topica.analysis import coherence, exclusivity
from topica.analysis.inputs import provenance
from topica.corpus import Corpus
from topica.corpus.storage import atomic
from topica.display.cards import clipped
from topica.fitted import display
from topica.fitted.documents import Documents
from topica.fitted.ranking import cosine, floor_ties, top_indices
from topica.fitted.topics import Topics, as_topics
from topica.reports.documents import MARKED, top_documents
from topica.reports.prevalence import prevalence_views
from topica.reports.views import positions, spaced, tree, views
from topica.reports.word_index import word_index

NUM_WORDS = 20
WEIGHTS = np.linspace(0, 1, 21)  # the relevance slider's stops
MAX_TRACE = 400
_VARIATIONAL = "Variational inference (SVI), which finds a close approximation to the posterior."
_METHODS = {
    "gibbs": "Gibbs sampling, which draws from the posterior, started from a variational fit.",
    "nuts": "The No-U-Turn sampler (NUTS), which draws from the posterior.",
}


class Report:
    """An explorable page about a fit. `Topics.report` makes one; a notebook shows it in a frame.

    Attributes
    ----------
    html : str
        The whole page. It loads nothing, so it works offline.
    """

    def __init__(
        self, fit: Any, *, corpus: Any = None, effects: Any = None, title: str | None = None
    ) -> None:
        import jinja2

        fit = fit if isinstance(fit, Topics) else as_topics(fit)
        if not isinstance(title, str | None):
            raise TypeError(f"title must be text, not {type(title).__name__}.")
        fitted, cautions = display.unmerged(fit), list[str]()
        data: dict[str, Any] = {"topics": [], "views": views(fit), "trace": _trace(fitted)}
        data |= {"positions": positions(fitted), "tree": tree(fit)}
        if fit._has_topics:
            data |= _topics(fit, corpus)
            by_covariate, cautions = prevalence_views(fit, effects)
            data["views"] = by_covariate + data["views"]
        elif effects is not None:
            raise ValueError("This fit has no topics, so effects= has nothing to show.")
        text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("topica.reports"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        self._title = title or f"{display.model_name(fit)} report"
        page = environment.get_template("report.html").render(
            title=self._title,
            model=display.model_name(fit),
            sizes=fit._sizes(),
            unconverged=not getattr(fitted, "converged", True),
            cautions=cautions,
            has_positions=bool(data["positions"]),
            has_tree=bool(data["tree"]),
            has_documents=corpus is not None,
            marked=MARKED,
            facts=_stats(fit),
            has_topics=fit._has_topics,
            signed=fit._signed,
            num_words=NUM_WORDS,
            data=text.replace("<", r"\u003c"),  # so that no text can close the script element
        )
        self.html = page.encode(errors="replace").decode()  # a lone surrogate has no UTF-8

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, atomically."""
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"path must name a file, not be a {type(path).__name__}. A corpus goes by keyword: "
                "fit.report('report.html', corpus=corpus)."
            )
        if atomic.writable(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"{str(path)!r} must end in .html.")
        with atomic.replacing(path) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return f"<Report: {self._title!r}, {len(self.html.encode()) / 1e3:,.0f} kB>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" title="{html.escape(self._title)}" '
            f'style="width: 100%; height: 800px; border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )


def _topics(fit: Topics, corpus: Any) -> dict[str, Any]:
    documents = None if corpus is None else top_documents(fit, Documents(fit, corpus))
    words, sizes = [clipped(word, 60) for word in fit.vocabulary], fit._prevalence()
    weights = np.abs(fit.topic_word)
    tokens = _tokens_by_topic(fit)
    overall = tokens @ weights
    if fit._word_counts is not None and not fit._signed:
        overall = fit._word_counts / fit._word_counts.sum()

    scores = {} if fit._signed else {"exclusivity": exclusivity(fit).to_numpy()}
    if isinstance(corpus, Corpus) and corpus.num_words > 1:
        scores["coherence"] = coherence(fit, corpus).to_numpy()
    names, marks, places = display.given_names(fit), display.flags(fit), _map(fit)
    tops, ties = display.shown_words(fit, 7), floor_ties(weights)
    topics = [
        {
            "name": clipped(names[k], 80),
            "flags": marks[k],
            "share": None if np.isnan(sizes[k]) else _short(sizes[k]),
            "at": places[k].round(4).tolist(),
            "top": [clipped(word, 60) for word in tops[k]],
            "words": [
                [words[j], _short(fit.topic_word[k, j]), _short(overall[j])]
                for j in _candidates(weights[k], ties[k], overall, fit._signed)
            ],
            "scores": {name: _short(x[k]) for name, x in scores.items() if np.isfinite(x[k])},
            "documents": documents and documents[k],
        }
        for k in range(fit.num_topics)
    ]
    recipe = getattr(fit, "_recipe", None) or getattr(corpus, "_recipe", None)
    return {
        "topics": topics,
        "index": word_index(recipe, weights * tokens[:, None], overall, words),
    }


def _tokens_by_topic(fit: Topics) -> np.ndarray:
    """Each topic's share of the corpus's tokens, or the nearest that the fit knows."""
    if fit.doc_topic is None:
        return np.full(fit.num_topics, 1 / fit.num_topics)
    if fit._lengths is None or fit._signed:
        return fit._prevalence()
    return fit._lengths @ fit.doc_topic / fit._lengths.sum()


def _candidates(
    topic: np.ndarray, tied: np.ndarray, overall: np.ndarray, signed: bool
) -> np.ndarray:
    """The words that lead at any stop of the slider, by relevance (Sievert and Shirley 2014)."""
    if signed:
        return top_indices(topic[None], NUM_WORDS)[0]
    padding = tied & (len(topic) > NUM_WORDS)  # as in `shown_words`
    used = np.flatnonzero((topic > 0) & (overall > 0) & ~padding)
    if not len(used):
        return used
    relevance = np.log(topic[used]) - np.outer(1 - WEIGHTS, np.log(overall[used]))
    return used[np.unique(top_indices(relevance, NUM_WORDS))]


def _map(fit: Topics) -> np.ndarray:
    """(K, 2) in [0, 1]: classical scaling of the Hellinger distances between topics."""
    points = fit.topic_word if fit._signed else np.sqrt(fit.topic_word)
    centring = np.eye(len(points)) - 1 / len(points)
    values, vectors = np.linalg.eigh(centring @ cosine(points, points) @ centring)
    places = np.zeros((len(points), 2))
    places[:, : len(points)] = (vectors * np.sqrt(values.clip(0)))[:, :-3:-1]
    places -= (places.min(0) + places.max(0)) / 2
    return 0.5 + places / max(2 * np.abs(places).max(), 1e-6)


def _trace(fit: Any) -> list[list[float]]:
    if not hasattr(fit, "history"):
        return []
    values = fit.history["objective"]
    values = values[np.isfinite(values)]
    return [[int(i), float(x)] for i, x in values.iloc[spaced(len(values), MAX_TRACE)].items()]


def _stats(fit: Any) -> dict[str, str]:
    facts, fitted = {}, display.unmerged(fit)
    if made := provenance(fitted):
        settings = {**made["settings"], "seed": made["seed"]}
        if made["built_in"] and "num_topics" not in fitted.model.get_params():
            del settings["num_topics"]  # the program's, which the user did not choose
        facts = {
            "Model": display.model_name(fit),
            "Method": _method(fitted, made["options"]["method"]),
            "Status": fitted.stop_reason,
            "Settings": ", ".join(
                f"{k}={clipped(repr(x), 80)}" for k, x in settings.items() if x is not None
            ),
            "Made with": ", ".join(f"{name} {x}" for name, x in made["versions"].items()),
        }
    if fit._has_topics:
        marked = [f"{k} ({mark})" for k, mark in enumerate(display.flags(fit)) if mark]
        facts["Dead or duplicate topics"] = ", ".join(marked) or "none"
    return facts


def _method(fit: Any, asked: str) -> str:
    """What was run, which under "auto" is not known from what was asked."""
    if fit._record.diverging is not None:
        return _METHODS.get(asked, _METHODS["gibbs"])
    if fit._has_uncertainty:
        return _VARIATIONAL
    return "Optimization, which finds the one best-fitting set of values."


def _short(value: float) -> float:
    return float(f"{value:.6g}")
