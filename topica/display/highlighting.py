"""A text with its words coloured by topic. All of it is escaped."""

import html
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

# Light tints of Okabe and Ito's colours. Under black text they suit a dark notebook too.
TINTS = ("#a6d4f2", "#f8c39a", "#9fe0cd", "#e9bfd7", "#f5ee9e", "#d0d0d0")


def split(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[str, int | None]]:
    """The text in pieces, each with the number of its span, or None between spans.

    It starts and ends with a piece between spans. A span that overlaps an earlier one is skipped.
    """
    done = 0
    for number, (start, stop) in enumerate(spans):
        if start >= done:
            yield text[done:start], None
            yield text[start:stop], number
            done = stop
    yield text[done:], None


def to_html(
    text: str, spans: Sequence[tuple[int, int]], probabilities: np.ndarray, labels: Sequence[str]
) -> str:
    """`probabilities` is (N, K), for N spans. Topics beyond the five commonest share one grey."""
    likeliest = probabilities.argmax(1)
    counts = np.bincount(likeliest, minlength=len(labels))
    used = [k for k in np.argsort(-counts, kind="stable").tolist() if counts[k]]
    tints = {k: TINTS[min(rank, len(TINTS) - 1)] for rank, k in enumerate(used)}

    def mark(words: str, k: int, title: str, number: str = "") -> str:
        style = f"background: {tints[k]}; color: black; border-radius: 3px; padding: 0 2px"
        escaped = html.escape(words)
        return f'<mark style="{style}" title="{html.escape(title)}">{escaped}{number}</mark>'

    def piece(words: str, i: int | None) -> str:
        if i is None:
            return html.escape(words)
        k = int(likeliest[i])  # its number too, since colour alone fails some readers
        return mark(words, k, f"{labels[k]}: {probabilities[i, k]:.0%}", f"<sub>{k}</sub>")

    key = " ".join(mark(labels[k], k, f"{counts[k]} of {len(spans)} tokens") for k in used)
    body = "".join(piece(*part) for part in split(text, spans))
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width: 50em; line-height: 1.9">'
        f'<p>{key}</p><p dir="auto" style="white-space: pre-line">{body}</p></div>'
    )
