"""The real corpora: finding, reading and splitting them. docs/benchmarks.md has their layout."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

NUM_HELD_OUT = 500


def add_data(parser: argparse.ArgumentParser) -> None:
    data = os.environ.get("TOPICA_DATA", Path(__file__).resolve().parents[3] / "shared" / "data")
    text = "default: $TOPICA_DATA"
    parser.add_argument("--data", type=Path, metavar="FOLDER", default=data, help=text)


def load(folder: Path) -> tuple[sparse.csr_matrix, list[str], pd.DataFrame]:
    counts = sparse.load_npz(folder / "counts.npz").tocsr()
    vocabulary = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return counts, vocabulary, pd.read_csv(folder / "meta.csv")


def split(num_docs: int) -> tuple[np.ndarray, np.ndarray]:
    """Training rows and held-out rows: the same for every library and seed."""
    held_out, train = np.split(np.random.default_rng(0).permutation(num_docs), [NUM_HELD_OUT])
    return train, held_out


def design_matrix(formula: str, metadata: pd.DataFrame) -> np.ndarray:
    """The formula's columns without the intercept, which the peer adds."""
    from formulaic import model_matrix

    matrix = model_matrix(formula, metadata, context={}, na_action="raise")
    return matrix.drop(columns="Intercept").to_numpy(float)
