"""How a fit shows itself in a notebook."""

from typing import Any

from topica.display import cards

MAX_POSITIONS = 60  # as many rows as pandas shows


def card(fit: Any) -> cards.Card:
    notes, tables = [f"{fit._sizes()}."], {}
    if hasattr(fit, "stop_reason"):
        notes.append(f"Status: {fit.stop_reason}")
    if fit._has_topics:
        table = fit.topic_table()
        tables["Topics"] = {
            "Topic": [str(k) for k in table.index],
            "Name": given_names(fit),
            "Prevalence": cards.numbers(table["prevalence"], ".1%"),
            "Top words": list(table["top_words"]),
            "Flags": flags(fit),
        }
    else:
        table = fit.positions.sort_values("estimate")
        if len(table) > MAX_POSITIONS:
            notes.append(f"These are the {MAX_POSITIONS // 2} positions at each end.")
            table = table.iloc[list(range(-MAX_POSITIONS // 2, MAX_POSITIONS // 2))]
            table = table.sort_values("estimate")
        tables["Positions"] = {"Author": [str(x) for x in table.index], **cards.cells(table)}
    return cards.Card(model_name(fit), notes, tables)


def model_name(fit: Any) -> str:
    return str(getattr(fit, "_provenance", {}).get("model", type(fit).__name__))


def given_names(fit: Any) -> list[str]:
    """Each topic's name, or nothing where it still has the default."""
    return ["" if name == f"topic_{k}" else name for k, name in enumerate(fit.topic_names)]


def flags(fit: Any) -> list[str]:
    return [
        ", ".join(["dead"] * bool(dead) + [f"duplicate of {original}"] * bool(original >= 0))
        for dead, original in zip(fit._dead(), fit._duplicate_of(), strict=True)
    ]
