"""Reading counts in the LDA-C, UCI and Matrix Market formats."""

import os
import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from topica.corpus.files.options import ReadOptions
from topica.corpus.files.sources import OPENERS, Lines, existing, naming, uncompressed
from topica.corpus.inputs import word_list
from topica.corpus.messages import some, warn

_SUFFIXES = ".ldac", ".lda-c", ".uci", ".mtx", ".mm", ".dat"
_LIMITS = "min_df", "max_df", "max_features"
_LDAC_LINE = re.compile(r"\s*\d+(?:\s+\d+:[\d.e+-]+)*\s*")


def holds_counts(path: Any, options: ReadOptions) -> bool:
    """Whether a file's name, or its first lines, or a vocabulary, say that it is of counts."""
    path = existing(path)
    suffix = uncompressed(path).suffix.lower()
    if path.is_dir() or suffix not in (*_SUFFIXES, ".txt", ""):
        return False
    if suffix in _SUFFIXES or options.vocabulary is not None:
        return True
    with naming(path):
        return _format(Lines(path, options.encoding)) is not None


def read_counts(
    path: Any, options: ReadOptions, others: Iterable[str]
) -> tuple[sparse.csr_array, list[str]]:
    """Documents x words, and the words. `others` names the remaining arguments that were given."""
    path = existing(path)
    lines = Lines(path, options.encoding)
    with naming(path):
        unused = "id", "delimiter", "decimal", "sheet", "columns", "skip_rows", "dates"
        options.refuse(unused, "a file of counts")
        if given := [name for name in others if name not in _LIMITS]:
            raise ValueError(f"{given[0]}= does not apply to a file of counts. Leave it out.")
        if (format := _format(lines)) is None:
            raise ValueError("it does not start as an LDA-C, UCI or Matrix Market file does.")
        words = _vocabulary(path, options)
        if format == "ldac":
            return _read_ldac(lines, len(words)), words
        counts = _read_uci(lines) if format == "uci" else _read_matrix_market(path)
        if format == "mtx" and counts.shape[0] == len(words):
            if counts.shape[1] == len(words):
                warn("The matrix is square, and its rows were taken as the documents.")
            else:
                counts = counts.T
        if counts.shape[1] != len(words):
            raise ValueError(f"it has {counts.shape[1]} words, and its vocabulary {len(words)}.")
        return counts, words


def _format(lines: Iterable[str]) -> str | None:
    top = [line.strip() for line in islice((line for line in lines if line.strip()), 20)]
    if top and top[0].lower().startswith("%%matrixmarket"):
        return "mtx"
    if any(":" in line for line in top) and all(map(_LDAC_LINE.fullmatch, top[:2])):
        return "ldac"
    if len(top) > 3 and all(map(str.isdecimal, top[:3])) and len(top[3].split()) == 3:
        return "uci"
    return None


def _vocabulary(path: Path, options: ReadOptions) -> list[str]:
    given = options.vocabulary
    if given is None:
        plain = uncompressed(path)
        names = [f"{path.name}.vocab", f"{plain.name}.vocab", f"{plain.stem}.vocab"]
        if plain.name.startswith("docword."):
            names.append(plain.name.replace("docword", "vocab", 1))
        names = list(dict.fromkeys([*names, "vocab.txt"]))
        given = next((path.with_name(x) for x in names if path.with_name(x).is_file()), None)
        if given is None:
            raise ValueError(
                f"it holds counts, and none of {some(names)} is beside it. Give the words, or a "
                "file with one a line, as vocabulary=."
            )
    if isinstance(given, str | os.PathLike):
        given = "".join(Lines(existing(given), options.encoding)).rstrip().split("\n")
        given = [word.strip() for word in given]
    return word_list(given)


def _numbered(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _read_ldac(lines: Iterable[str], num_words: int) -> sparse.csr_array:
    """Each line is a document: its number of distinct words, and then word:count, from 0."""
    columns, values, offsets = array("q"), array("d"), [0]
    for number, line in _numbered(lines):
        size, *parts = line.replace(":", " ").split() or [""]
        if not _LDAC_LINE.fullmatch(line) or len(parts) != 2 * int(size):
            raise ValueError(f"line {number} is not a number N followed by N pairs word:count.")
        if (highest := max(ids := list(map(int, parts[::2])), default=0)) >= num_words:
            raise ValueError(
                f"line {number} has word {highest}, but the vocabulary has {num_words} words, "
                "which LDA-C counts from 0."
            )
        columns.extend(ids)
        values.extend(map(float, parts[1::2]))
        offsets.append(len(columns))
    return sparse.csr_array((values, columns, offsets), (len(offsets) - 1, num_words))


def _read_uci(lines: Iterable[str]) -> sparse.csr_array:
    """Three lines give the documents, words and entries; each entry is "document word count"."""
    rest = (line for _, line in _numbered(lines))
    *shape, size = map(int, islice(rest, 3))
    entries = np.loadtxt(rest, ndmin=2)
    if len(entries) != size:
        raise ValueError(f"it has {len(entries)} entries, and its third line says {size}.")
    places = entries[:, :2].astype(np.int64)
    if (places != entries[:, :2]).any() or (places < 1).any() or (places > shape).any():
        raise ValueError(
            f"an entry is outside its {shape[0]} documents and {shape[1]} words, from 1."
        )
    return sparse.csr_array((entries[:, 2], tuple(places.T - 1)), tuple(shape))


def _read_matrix_market(path: Path) -> sparse.csr_array:
    from scipy.io import mmread

    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        return sparse.csr_array(mmread(file))
