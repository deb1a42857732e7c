"""A corpus in a folder, for counts that are larger than memory. See docs/formats.md."""

import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus import inputs
from topica.corpus.corpus import PRUNE_FROM, Corpus, explain_empty
from topica.corpus.files.reading import read_documents
from topica.corpus.messages import some, warn
from topica.corpus.storage import mapped
from topica.corpus.storage.digest import fingerprint
from topica.corpus.storage.tables import decode_table, encode_table
from topica.corpus.text.order import encode
from topica.corpus.text.pruning import Pruning, WordStats, common_word_limit
from topica.corpus.text.recipe import Recipe

FORMAT, VERSION = "topica-corpus", 1
HEADER = "corpus.json"
CHUNK_CHARACTERS = 20_000_000  # of text in memory at once
PathLike = str | os.PathLike[str]


class DiskCorpus(Corpus):
    """A `Corpus` whose counts stay in the folder that `build` or `write` made.

    A fit reads them a block at a time. Ids and metadata are held in memory, and `counts` reads the
    whole matrix there. The texts and the order of their tokens are not kept.
    """

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / HEADER).is_file():
            raise ValueError(f"{str(folder)!r} is not a topica corpus: it has no {HEADER}.")
        try:
            header = json.loads((self.folder / HEADER).read_bytes())
            if header["format"] != FORMAT or header["version"] == VERSION:
                self._open(header)
                return
        except (EOFError, LookupError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"The corpus {str(folder)!r} is damaged: {error}") from error
        raise ValueError(
            f"{str(folder)!r} has format version {header['version']}, and this topica reads up to "
            f"{VERSION}; upgrade topica."
        )

    @classmethod
    def build(
        cls,
        files: PathLike | Iterable[PathLike],
        folder: PathLike,
        text: str = "text",
        id: str | None = None,
        *,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        decimal: str | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
        max_features: int | None = None,
        **options: Any,
    ) -> "DiskCorpus":
        """Count CSV, JSON Lines or Parquet files into a new folder, in one pass over their texts.

        The other arguments, and the result, are those of `Corpus.from_file` on the files joined.
        Without `id`, documents are numbered through them all.
        """
        pruning, recipe = Pruning(min_df, max_df, max_features), Recipe.build(**options)
        paths = [files] if isinstance(files, str | os.PathLike) else list(files)
        if not paths:
            raise ValueError("files is empty.")
        with _Writer(folder) as writer:
            counter, frames = _Counter(writer, recipe), []
            for path in paths:
                frame = read_documents(path, text, id, encoding, delimiter, decimal, None, counter)
                frames.append(frame.drop(columns=inputs.find_column(frame.columns, text, "text")))
                if set(frames[-1]) != set(frames[0]):
                    raise ValueError(
                        f"{path} has the columns {some(frames[-1], 20)}, but {paths[0]} has "
                        f"{some(frames[0], 20)}."
                    )
            counter.flush()
            table = pd.concat(frames, ignore_index=len(frames) > 1)
            metadata = inputs.document_table(None, writer.size, table, id)
            words, stats = writer.stats()
            if words and not recipe.custom:
                inputs.warn_if_unsegmented(words, stats.totals)
            if counter.written >= PRUNE_FROM and min_df is None:
                limit = common_word_limit(stats, words) if max_df is None else max_df
                pruning = Pruning(2, limit, max_features)
            writer.finish(metadata, recipe, pruning)
        return cls(folder)

    @classmethod
    def write(cls, corpora: Corpus | Iterable[Corpus], folder: PathLike) -> "DiskCorpus":
        """Write a corpus, or several in turn as one, to a new folder. Words are matched by name.

        If their ids repeat, the documents are numbered afresh.
        """
        frames, recipes = [], list[Any]()
        with _Writer(folder) as writer:
            for corpus in [corpora] if isinstance(corpora, Corpus) else corpora:
                if not isinstance(corpus, Corpus):
                    raise TypeError(f"write takes corpora, not a {type(corpus).__name__}.")
                if corpus._rows.dtype.kind == "f" or corpus._sides:
                    raise ValueError("Only whole counts of a single language can be written.")
                if recipes and corpus._recipe != recipes[0]:
                    raise ValueError("The corpora were made with different text options.")
                frames.append(corpus.metadata)
                recipes = recipes or [corpus._recipe]
                writer.add(corpus.counts, corpus.vocabulary)
            if not frames:
                raise ValueError("There are no documents.")
            metadata = pd.concat(frames)
            if metadata.index.has_duplicates:
                if not all(frame.index.equals(pd.RangeIndex(len(frame))) for frame in frames):
                    warn("The corpora's ids repeat, so the documents were numbered afresh.")
                metadata = metadata.reset_index(drop=True)
            writer.finish(metadata, recipes[0], Pruning(), keep_order=True)
        return cls(folder)

    @cached_property
    def counts(self) -> sparse.csr_array:  # type: ignore[override]
        import psutil

        if (size := 16 * self._mapped.nnz) > (free := psutil.virtual_memory().available):
            raise ValueError(
                f"This needs all the counts in memory, about {size / 1e9:,.1f} GB, and "
                f"{free / 1e9:,.1f} GB are free. Use a sample, as corpus.subset(rows) gives."
            )
        return self._mapped[np.arange(len(self))]

    @property
    def _rows(self) -> mapped.MappedCounts:
        return self._mapped

    def _fingerprint(self) -> str:
        return self._digest

    def _open(self, header: dict[str, Any]) -> None:
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']!r}")
        self.vocabulary, self._digest = header["vocabulary"], str(header["fingerprint"])
        self.metadata, self.dropped = (decode_table(header[n]) for n in ("metadata", "dropped"))
        self._recipe = header["recipe"] and Recipe.from_json(header["recipe"])
        self._order = self._texts = None
        self._mapped = counts = _counts(self.folder)
        sizes = {len(self.metadata), len(counts.sum(1)), counts.shape[0]}
        complete = counts.indptr[-1] == counts.nnz == len(counts.indices)
        if len(sizes) > 1 or not complete or counts.shape[1] != len(self.vocabulary):
            raise ValueError("its files differ in length")


def _counts(folder: Path) -> mapped.MappedCounts:
    indptr, *totals = (np.load(folder / f"{n}.npy") for n in ("indptr", "totals", "lengths"))
    indices, data = (np.memmap(folder / f"{n}.int32", "<i4", "r") for n in ("indices", "data"))
    return mapped.MappedCounts(indptr, indices, data, (totals[0], totals[1]))


class _Counter:
    """Takes texts one by one, and gives their counts to a writer a chunk at a time."""

    def __init__(self, writer: "_Writer", recipe: Recipe) -> None:
        self.writer, self.recipe, self.waiting = writer, recipe, list[Any]()
        self.written = self.characters = 0  # documents that are not blank; the size of `waiting`

    def __call__(self, text: Any) -> None:
        self.waiting.append(text)
        self.characters += 100 + (len(text) if isinstance(text, str) else 0)
        if self.characters >= CHUNK_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        first = self.writer.size
        texts = inputs.text_list(self.waiting, pd.RangeIndex(first, first + len(self.waiting)))
        order, words = encode((self.recipe.sentences(x) if x else [] for x in texts), False)
        for i in np.flatnonzero(np.diff(order.offsets) == 0).tolist():
            self.writer.reasons[first + i] = explain_empty(texts[i], self.recipe)
        self.writer.add(order.count(len(words)), words)
        self.written += sum(bool(x and x.strip()) for x in texts)
        self.waiting, self.characters = [], 0


class _Writer:
    """Counts go to a draft as they come, and are pruned from there. The folder appears whole."""

    def __init__(self, folder: PathLike) -> None:
        self.target = Path(folder).expanduser().resolve()
        if self.target.exists() and not (self.target.is_dir() and not any(self.target.iterdir())):
            raise ValueError(f"{str(folder)!r} exists. Open it with DiskCorpus, or name a new one.")
        if not self.target.parent.is_dir():
            raise ValueError(f"{str(folder)!r} is in a folder that does not exist.")
        self.columns: dict[str, int] = {}
        self.reasons: dict[int, str] = {}
        self.size = self.chunks = self.filled = 0
        self.sums = np.zeros((2, 0), np.int64)  # each word's documents, and its tokens

    def __enter__(self) -> "_Writer":
        self.draft = Path(tempfile.mkdtemp(".partial", ".", self.target.parent))
        return self

    def __exit__(self, *_: Any) -> None:
        shutil.rmtree(self.draft)

    def add(self, counts: sparse.csr_array, words: list[str]) -> None:
        columns = np.array([self.columns.setdefault(w, len(self.columns)) for w in words], np.int32)
        self.sums = np.pad(self.sums, ((0, 0), (0, len(self.columns) - self.sums.shape[1])))
        stats = WordStats.of(counts)
        self.sums[:, columns] += np.array([stats.docs, stats.totals], np.int64)
        np.savez(self.draft / f"{self.chunks}", counts.data, columns[counts.indices], counts.indptr)
        self.size, self.chunks = self.size + counts.shape[0], self.chunks + 1
        self.filled += stats.num_docs

    def stats(self, keep_order: bool = False) -> tuple[list[str], WordStats]:
        words = list(self.columns) if keep_order else sorted(self.columns)
        return words, WordStats(self.filled, *self.sums[:, [self.columns[word] for word in words]])

    def finish(
        self, metadata: pd.DataFrame, recipe: Any, pruning: Pruning, keep_order: bool = False
    ) -> None:
        if not self.filled:
            raise ValueError(f"Every document is empty: {some(set(self.reasons.values()))}.")
        words, stats = self.stats(keep_order)
        keep, out = pruning.keep(stats), self.draft / "corpus"
        words = list(itertools.compress(words, keep))
        out.mkdir()
        sizes, lengths = [], []
        with (out / "indices.int32").open("wb") as indices, (out / "data.int32").open("wb") as data:
            for counts in self._parts([self.columns[word] for word in words]):
                indices.write(counts.indices.astype("<i4").tobytes())
                data.write(counts.data.astype("<i4").tobytes())
                sizes.append(np.diff(counts.indptr))
                lengths.append(counts.sum(1))
        kept = np.concatenate(sizes) > 0
        np.save(out / "indptr", np.append(0, np.cumsum(np.concatenate(sizes)[kept], dtype="<i8")))
        np.save(out / "lengths", np.concatenate(lengths)[kept])
        np.save(out / "totals", stats.totals[keep])
        why = [
            self.reasons.get(row, "all its words were pruned")
            for row in np.flatnonzero(~kept).tolist()
        ]
        dropped = pd.DataFrame({"reason": pd.array(why, dtype=str)}, metadata.index[~kept])
        header = {
            "format": FORMAT,
            "version": VERSION,
            "vocabulary": words,
            "recipe": recipe and recipe.to_json(),
            "fingerprint": fingerprint(_counts(out), words),
            "metadata": encode_table(metadata if kept.all() else metadata[kept]),
            "dropped": encode_table(dropped),
        }
        (out / HEADER).write_text(json.dumps(header, allow_nan=False))
        out.replace(self.target)
        if why:
            warn(
                f"Left out {len(why)} of {self.size} documents that have no words (ids "
                f"{some(dropped.index)}); corpus.dropped gives the reasons."
            )

    def _parts(self, columns: list[int]) -> Iterator[sparse.csr_array]:
        for number in range(self.chunks):
            with np.load(path := self.draft / f"{number}.npz") as saved:
                parts = tuple(saved.values())
            path.unlink()
            counts = sparse.csr_array(parts, (len(parts[2]) - 1, len(self.columns)))
            yield counts[:, columns].sorted_indices()
