"""The commands that take a saved fit to a paper: `name`, `effects`, `transform` and `export`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import topica
from topica.cli import values
from topica.cli.file_flags import Reading
from topica.cli.messages import note
from topica.cli.paths import FIGURES, TABLES, output, writable
from topica.cli.reading import overview

if TYPE_CHECKING:
    import pandas as pd

SavedFit = Annotated[Path, Argument(help="A saved fit.")]
Topics = Annotated[str | None, Option(help="Only these topics: numbers or names, as in 0,3,7.")]
Digits = Annotated[int, Option(min=0, help="Decimal places in LaTeX and Markdown.")]
_TABLES = ("topics", "labels", "documents", "quotations", "keywords")


def name(
    file: SavedFit,
    names: Annotated[list[str], Argument(help="NUMBER=NAME, as in 3='Foreign trade'.")],
) -> None:
    """Name some topics of a saved fit, in its file."""
    path = writable("The fit", file, [])
    fit, pairs = topica.load(file), [typed.partition("=") for typed in names]
    if wrong := [x + y + z for x, y, z in pairs if not (x.strip().isdecimal() and z.strip())]:
        raise ValueError(f"A name is given as NUMBER=NAME, like 3=Trade; got {wrong[0]!r}.")
    fit.topic_names = {int(number): given.strip() for number, _, given in pairs}  # type: ignore[assignment]
    fit.save(path)
    print(overview(fit, 10))


def effects(
    file: SavedFit,
    formula: Annotated[str, Argument(help="Such as '~ party + s(year)'.")],
    *,
    out: Annotated[Path | None, Option(help="Save the table: .tex, .md, .xlsx or .csv.")] = None,
    figure: Annotated[Path | None, Option(help="Save a figure: .pdf, .svg or .png.")] = None,
    column: Annotated[
        str | None, Option(help="The figure's covariate; by default the formula's first.")
    ] = None,
    by: Annotated[str | None, Option(help="Draw it at each level of this covariate.")] = None,
    topics: Topics = None,
    cluster: Annotated[
        str | None, Option(help="A column of groups that may be dependent, such as passage_of.")
    ] = None,
    weights: Annotated[str | None, Option(help="A column of sampling weights.")] = None,
    link: Annotated[str, Option(help="identity or logit.")] = "identity",
    adjust: Annotated[str | None, Option(help="holm, bonferroni, bh or by.")] = None,
    seed: Annotated[int, Option(help="Of the posterior draws.")] = 0,
    digits: Digits = 3,
    corpus: Annotated[
        Path | None,
        Option(help="The file that was fitted, for columns that the model did not use."),
    ] = None,
    reading: Reading,
) -> None:
    """Regress topic shares on covariates, and print the table."""
    from topica.cli import recounting

    out = out and output("--out", out, TABLES, [file, corpus])
    figure = figure and output("--figure", figure, FIGURES, [file, corpus])
    if (column or by) and not figure:
        raise ValueError("--column and --by describe a figure, so they need --figure FILE.")
    fit = topica.load(file)
    fit._require_topics()
    chosen = None if topics is None else fit._topic_numbers(values.topics(topics))
    result = topica.estimate_effect(
        fit,
        formula,
        corpus and recounting.metadata(fit, corpus, reading),
        topics=chosen,
        link=link,
        weights=weights,
        cluster=cluster,
        adjust=adjust,
        seed=seed,
    )
    if figure:
        if not (column := column or next((c for c in result._design.columns if c != by), None)):
            raise ValueError("--figure needs a formula with a covariate to draw.")
        save_figure(lambda: result.plot(column, topics=chosen, by=by), figure)
    if out:
        save_table(result, out, digits)
    print(topica.regression_table(result, digits=digits))


def transform(
    file: SavedFit,
    new: Annotated[Path, Argument(help="A file of new texts, with any covariates of the model.")],
    *,
    out: Annotated[
        Path | None, Option(help="Save the shares: .csv or .xlsx. By default they print as CSV.")
    ] = None,
    reading: Reading,
) -> None:
    """Give new texts their topic shares, with one row for each."""
    import io

    import pandas as pd

    from topica.cli import recounting
    from topica.reports import spreadsheets
    from topica.reports.cells import Grid

    out = out and output("--out", out, TABLES, [file, new])
    fit, (texts, table) = topica.load(file), recounting.read(new, reading)
    shares = fit.transform(table.assign(**{reading["text"]: texts}), text=reading["text"])
    result = pd.DataFrame(shares, table.index.rename(table.index.name or "id"), fit.topic_names)
    if out:
        save_table(result, out)
        return
    spreadsheets.write_csv(Grid(result.reset_index(allow_duplicates=True)), text := io.BytesIO())
    print(text.getvalue().decode("utf-8-sig").replace("\r\n", "\n"), end="")


def export(
    file: SavedFit,
    *,
    out: Annotated[
        Path, Option(help="A table (.csv, .xlsx, .tex, .md), or a figure of prevalence (.pdf ...).")
    ],
    table: Annotated[str, Option(help=f"One of {', '.join(_TABLES)}.")] = "topics",
    topics: Topics = None,
    count: Annotated[
        int | None, Option(min=1, help="Words, or quotations, for each topic.")
    ] = None,
    digits: Digits = 3,
    corpus: Annotated[
        Path | None, Option(help="The file that was fitted, for its texts and all its columns.")
    ] = None,
    reading: Reading,
) -> None:
    """Write a fit's topics, labels, documents' shares or quotations."""
    from topica.cli import recounting

    if table not in _TABLES:
        raise ValueError(f"--table is one of {', '.join(_TABLES)}, not {table!r}.")
    out = output("--out", out, TABLES + FIGURES * (table == "topics"), [file, corpus])
    if table == "quotations" and not corpus:
        raise ValueError("--table quotations needs --corpus, the file that was fitted.")
    fit: Any = topica.load(file)
    chosen = None if topics is None else fit._topic_numbers(values.topics(topics))
    size: dict[str, Any] = {} if count is None else {"n": count}
    if out.suffix.lower() in FIGURES:
        save_figure(lambda: topica.plots.prevalence(fit, chosen, **size), out)
        return
    if corpus and fit._has_topics and table != "quotations":
        columns = recounting.metadata(fit, corpus, reading)
        fit._metadata = columns.join(fit._metadata.drop(columns=columns.columns, errors="ignore"))
    if table == "topics":
        result = fit.topic_table(chosen, **size) if chosen or size else fit
    elif table == "labels":
        result = fit.label_table(chosen, **size)
    elif table == "documents":
        result = fit.doc_table(chosen, metadata=True, leading=True)
        result = result.rename_axis([name or "id" for name in result.index.names])
    elif corpus and table == "quotations":
        result = _quotations(fit, recounting.corpus(fit, corpus, reading), chosen, count or 3)
    elif hasattr(fit, "keyword_table"):
        result = fit.keyword_table()
    else:
        raise ValueError(
            "--table keywords needs a fit of a model with keywords, such as SeededLDA."
        )
    save_table(result, out, digits)


def _quotations(fit: Any, corpus: Any, topics: list[int] | None, count: int) -> "pd.DataFrame":
    import pandas as pd

    parts = {
        (k, fit.topic_names[k]): fit.top_documents(k, count, corpus=corpus)
        for k in fit._topic_numbers(topics)
    }
    return pd.concat(parts, names=["topic", "name"])


def save_table(table: Any, path: Path, digits: int = 3) -> None:
    topica.export(table, path, digits=digits)
    note(f"Saved the table to {path}")


def save_figure(draw: Callable[[], Any], path: Path) -> None:
    import matplotlib.pyplot as plt

    ax = draw()
    topica.plots.save(ax, path)
    plt.close(ax.figure)
    note(f"Saved the figure to {path}")
