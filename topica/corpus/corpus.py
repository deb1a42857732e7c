"""The corpus: counts, vocabulary and metadata that stay aligned."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus import display, inputs, interop, stacking
from topica.corpus.files.reading import read_documents
from topica.corpus.messages import some, warn
from topica.corpus.storage.digest import fingerprint
from topica.corpus.text import segmentation
from topica.corpus.text.order import TokenOrder, encode
from topica.corpus.text.pruning import Pruning, WordStats, common_word_limit
from topica.corpus.text.recipe import Recipe, resolve_stopwords
from topica.display import cards

# From this many documents on, a word that only one of them uses is pruned by default.
PRUNE_FROM = 100


class Corpus:
    """Documents as word counts. Build one with a ``from_*`` method.

    Attributes
    ----------
    counts : scipy.sparse.csr_array (D, V)
        int32, or float64 for fractional weights.
    vocabulary : list of str
        The word of each column.
    metadata : pandas.DataFrame
        Indexed by document id; row i describes row i of `counts`.
    dropped : pandas.DataFrame
        Indexed by id: each document left out, with its ``reason``.
    truth : dict or None
        For a simulated corpus, the value of each site that made it.
    """

    counts: sparse.csr_array
    vocabulary: list[str]
    metadata: pd.DataFrame
    dropped: pd.DataFrame
    truth: dict[str, np.ndarray] | None = None
    _recipe: Recipe | None
    _order: TokenOrder | None
    _texts: Sequence[str | None] | None
    _parents: np.ndarray | None = None  # of passages: each one's row in the corpus that was cut
    _sides: dict[str, Recipe | None] | None = None  # of stacked corpora

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "Build a corpus with Corpus.from_file, from_dataframe, from_texts, from_tokens or "
            "from_matrix."
        )

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        text: str = "text",
        id: str | None = None,
        *,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        decimal: str | None = None,
        sheet: str | int | None = None,
        **options: Any,
    ) -> "Corpus":
        """Read a CSV, TSV, JSON Lines, Parquet or Excel file, or a folder of ``.txt`` files.

        Parameters
        ----------
        path
            Text formats may be compressed (``.gz``, ``.bz2``, ``.xz``).
        text, id
            The columns with the texts and the ids. Other columns become metadata.
        encoding
            Of a text format.
        delimiter
            Of a CSV file; by default whichever of comma, semicolon, tab and bar the header uses.
        decimal : {".", ","}, optional
            The decimal mark of numbers in the metadata, needed where a value such as 1,234
            could be read either way.
        sheet
            Name or position of an Excel sheet, needed if several have the text column.
        **options
            The text options of `from_texts`.
        """
        frame = read_documents(path, text, id, encoding, delimiter, decimal, sheet)
        return cls.from_dataframe(frame, text, id, **options)

    @classmethod
    def from_dataframe(
        cls, df: Any, text: str = "text", id: str | None = None, **options: Any
    ) -> "Corpus":
        """Take the texts from a column of a pandas or polars frame; the rest is metadata.

        Ids are the `id` column, else the frame's index. `options` are those of `from_texts`.
        """
        frame = inputs.as_frame(df, "df")
        column = inputs.find_column(frame.columns, text, "text")
        if id is not None and inputs.find_column(frame.columns, id, "id") == column:
            raise ValueError(f"text= and id= both name {column!r}. Leave id= out to number rows.")
        texts = frame.pop(column).tolist()
        return cls.from_texts(texts, frame, id=id, **options)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        metadata: Any = None,
        *,
        id: str | None = None,
        language: str | None = "english",
        stopwords: Iterable[str] | bool | None = True,
        extra_stopwords: Iterable[str] | None = None,
        stem: bool = False,
        ngrams: int | tuple[int, int] = 1,
        tokenizer: Callable[[str], Iterable[str]] | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
        max_features: int | None = None,
    ) -> "Corpus":
        """Split raw texts into lower-case words and count them.

        Parameters
        ----------
        texts
            D strings. Documents that are missing or end up empty are listed in `dropped`.
        metadata : DataFrame, optional
            D rows, in the same order.
        id
            The metadata column with the ids; by default the index, else the position.
        language
            A name or two-letter code, which picks stop words and stemmer; None for neither.
        stopwords
            True for the language's list, another language's name, a list of words, or None.
        extra_stopwords
            Words to remove as well.
        stem
            Whether to apply the language's Snowball stemmer.
        ngrams
            The longest run of words to count, or (shortest, longest). Runs are formed after stop
            words are removed, stay inside a sentence, and are joined by ``_``.
        tokenizer
            A function from a text to its tokens, in place of the built-in splitting and
            lower-casing. It is not saved with a fit.
        min_df, max_df
            Keep words in at least and at most this many documents (int) or this share (float).
            By default `min_df` is 2 from 100 documents on, and 1 below that. If neither is
            given, such a corpus also gets ``max_df=0.8``, with a warning that names the words
            removed, unless it has under 1,000 distinct words.
        max_features
            Then keep only this many of the most frequent words.
        """
        if isinstance(texts, str):
            raise TypeError(
                "texts is one string. Pass a list, Corpus.from_texts([text]), or read a file with "
                "Corpus.from_file(path)."
            )
        items = inputs.as_list(texts, "texts")
        table = inputs.document_table(texts, len(items), metadata, id)
        checked = inputs.text_list(items, table.index)
        large = sum(bool(text and text.strip()) for text in checked) >= PRUNE_FROM
        pruning = Pruning(2 if large and min_df is None else min_df, max_df, max_features)
        recipe = Recipe.build(language, stopwords, extra_stopwords, stem, ngrams, tokenizer)

        sentences = (recipe.sentences(text) if text else [] for text in checked)
        order, words = encode(sentences, has_sentences=not recipe.custom)
        corpus = cls._from_parts(order.count(len(words)), words, table, recipe, order, checked)
        if words and not recipe.custom:
            inputs.warn_if_unsegmented(words, np.bincount(order.ids))
        # Stop words are about half of ordinary prose, so only a much larger loss is news.
        written = sum(len(text.split()) for text in checked if text)
        if 0 < len(order.ids) < 0.2 * written:
            warn(
                f"Only {len(order.ids)} tokens are left of {written} words. Numbers, symbols and "
                "stop words are removed: check stopwords=, or pass your own tokenizer=."
            )
        if large and min_df is None and max_df is None:
            pruning = Pruning(
                2, common_word_limit(WordStats.of(corpus.counts), words), max_features
            )
        reasons = [explain_empty(text, recipe) for text in checked]
        return corpus._pruned(pruning, reasons)

    @classmethod
    def from_tokens(
        cls,
        token_lists: Iterable[Iterable[str]],
        metadata: Any = None,
        *,
        id: str | None = None,
        stopwords: Iterable[str] | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
        max_features: int | None = None,
    ) -> "Corpus":
        """Count D lists of tokens as given: none is changed, and none removed unless asked.

        The other arguments are those of `from_texts`; stop words must match exactly.
        """
        if isinstance(token_lists, str):
            raise TypeError(
                "token_lists is one string. Use Corpus.from_texts([text]), or "
                "Corpus.from_tokens([text.split()])."
            )
        items = inputs.as_list(token_lists, "token_lists")
        table = inputs.document_table(token_lists, len(items), metadata, id)
        pruning = Pruning(min_df, max_df, max_features)
        stop = frozenset(resolve_stopwords(stopwords))

        documents: Iterable[list[str]] = map(inputs.token_list, items, table.index)
        if stop:
            documents = ([token for token in tokens if token not in stop] for tokens in documents)
        order, words = encode(([tokens] for tokens in documents), has_sentences=False)
        corpus = cls._from_parts(order.count(len(words)), words, table, order=order)
        reason = "no tokens, or only stop words" if stop else "no tokens"
        return corpus._pruned(pruning, [reason] * len(items))

    @classmethod
    def from_matrix(
        cls,
        counts: Any,
        vocabulary: Iterable[str],
        metadata: Any = None,
        *,
        id: str | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
        max_features: int | None = None,
    ) -> "Corpus":
        """Copy a (D, V) sparse or dense matrix of counts or other non-negative weights.

        Columns stay as given, all-zero ones too, unless pruning is asked for. All-zero rows are
        listed in `dropped`. The other arguments are those of `from_texts`.
        """
        pruning = Pruning(min_df, max_df, max_features)
        words = inputs.word_list(vocabulary)
        matrix = inputs.count_matrix(counts, words)
        table = inputs.document_table(counts, matrix.shape[0], metadata, id)
        corpus = cls._from_parts(matrix, words, table)
        return corpus._pruned(pruning, ["all counts are zero"] * len(table))

    @classmethod
    def from_gensim(
        cls, bow: Any, dictionary: Any, metadata: Any = None, **options: Any
    ) -> "Corpus":
        """Copy D lists of (word id, count), and their `Dictionary`. Options as in `from_matrix`."""
        return cls.from_matrix(*interop.gensim_matrix(bow, dictionary), metadata, **options)

    @classmethod
    def from_sklearn(
        cls, counts: Any, vectorizer: Any, metadata: Any = None, **options: Any
    ) -> "Corpus":
        """Copy the matrix that a fitted vectorizer made. Options as in `from_matrix`."""
        return cls.from_matrix(counts, interop.sklearn_words(vectorizer), metadata, **options)

    @staticmethod
    def stack(corpora: Mapping[str, "Corpus"]) -> "Corpus":
        """Named corpora as one, in which each keeps its own words. `Model.fit` does this to a dict.

        Words are spelled ``name:word``, ids are (name, id), and the column ``corpus`` has the name.
        """
        stacking.check_names(corpora)
        for name, corpus in corpora.items():
            if not isinstance(corpus, Corpus):
                raise TypeError(f"{name!r} must be a Corpus, not a {type(corpus).__name__}.")
            if not corpus.counts.nnz:
                raise ValueError(f"The corpus {name!r} has no words.")
        stacked = Corpus._from_parts(
            sparse.block_diag([corpus.counts for corpus in corpora.values()], format="csr"),
            stacking.stack_words({name: corpus.vocabulary for name, corpus in corpora.items()}),
            stacking.stack_metadata({name: corpus.metadata for name, corpus in corpora.items()}),
        )
        stacked._sides = {name: corpus._recipe for name, corpus in corpora.items()}
        return stacked

    @classmethod
    def _from_parts(
        cls,
        counts: Any,
        vocabulary: list[str],
        metadata: pd.DataFrame,
        recipe: Recipe | None = None,
        order: TokenOrder | None = None,
        texts: Sequence[str | None] | None = None,
    ) -> "Corpus":
        """Wrap parts that are known to agree; nothing is checked or dropped."""
        corpus = object.__new__(Corpus)
        corpus.counts = counts if isinstance(counts, sparse.csr_array) else sparse.csr_array(counts)
        corpus.vocabulary, corpus.metadata = list(vocabulary), metadata
        corpus.dropped = pd.DataFrame({"reason": pd.array([], dtype=str)}, metadata.index[:0])
        corpus._recipe, corpus._order, corpus._texts = recipe, order, texts
        return corpus

    @property
    def num_docs(self) -> int:
        """The number of documents, D."""
        return int(self._rows.shape[0])

    @property
    def num_words(self) -> int:
        """The size of the vocabulary, V."""
        return int(self._rows.shape[1])

    @property
    def _rows(self) -> Any:
        """The counts for a reader that takes only some rows at a time."""
        return self.counts

    def __len__(self) -> int:
        return self.num_docs

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {display.sizes(self)}>"

    def _repr_html_(self) -> str:
        return cards.to_html(display.card(self))

    def subset(self, rows: Any) -> "Corpus":
        """Some of the documents, with the same vocabulary and text options.

        Parameters
        ----------
        rows
            A boolean mask of length D, a slice, or distinct positions (not ids) in any order.
        """
        return self._take(inputs.row_positions(rows, self.metadata.index))

    def passages(self, *, sentences: int | None = None, tokens: int | None = None) -> "Corpus":
        """Cut each document into runs of `sentences` (by default one), or of kept `tokens`.

        Passages are numbered from 0, and a document's last may be short. They keep their parent's
        metadata, and add ``passage_of``, its id, and ``passage_position``, their middle as a share
        of its tokens.
        """
        segmentation.check_sizes(sentences, tokens)
        if self._order is None:
            raise ValueError(
                "Passages need the order of the tokens, and this corpus holds only their counts. "
                "Build it with Corpus.from_texts, from_dataframe, from_file or from_tokens."
            )
        order, parents = segmentation.segment(self._order, sentences, tokens)
        metadata = segmentation.passage_metadata(self.metadata, self._order, order, parents)
        texts = self._texts and segmentation.PassageTexts(
            self._texts, self._recipe, self.vocabulary, self._order, parents, order.offsets
        )
        counts = order.count(self.num_words)
        passages = self._from_parts(counts, self.vocabulary, metadata, self._recipe, order, texts)
        passages._parents = parents
        return passages

    def _take(self, rows: np.ndarray) -> "Corpus":
        taken = self._from_parts(
            self._rows[rows],
            self.vocabulary,
            self.metadata.take(rows),
            self._recipe,
            self._order and self._order.take(rows),
            self._texts and [self._texts[row] for row in rows],
        )
        taken._sides = self._sides
        return taken

    def _pruned(self, pruning: Pruning, reasons: list[str]) -> "Corpus":
        """Prune words, then drop empty documents; `reasons` explains those already empty."""
        if not len(self):
            raise ValueError("There are no documents.")
        if not self.counts.nnz:
            raise ValueError(f"Every document is empty: {'; '.join(sorted(set(reasons)))}.")
        corpus, had_words = self, np.diff(self.counts.indptr) > 0
        if pruning != Pruning() and not (keep := pruning.keep(WordStats.of(self.counts))).all():
            columns = np.flatnonzero(keep)
            corpus = self._from_parts(
                self.counts[:, columns].sorted_indices(),
                [self.vocabulary[column] for column in columns],
                self.metadata,
                self._recipe,
                self._order and self._order.recode(np.where(keep, np.cumsum(keep) - 1, -1)),
                self._texts,
            )

        has_words = np.diff(corpus.counts.indptr) > 0
        if len(empty := np.flatnonzero(~has_words)):
            corpus = corpus._take(np.flatnonzero(has_words))
            why = ["all its words were pruned" if had_words[row] else reasons[row] for row in empty]
            corpus.dropped = pd.DataFrame({"reason": why}, self.metadata.index[empty])
            warn(
                f"Left out {len(empty)} of {len(self)} documents that have no words (ids "
                f"{some(corpus.dropped.index)}); corpus.dropped gives the reasons."
            )
        return corpus

    def _fingerprint(self) -> str:
        """A SHA-256 of the counts and vocabulary, whatever the platform or storage types."""
        counts = self.counts
        if not (counts.has_canonical_format and counts.data.all()):
            counts = counts.copy()
            counts.sum_duplicates()
            counts.eliminate_zeros()
        return fingerprint(counts, self.vocabulary)


def explain_empty(text: str | None, recipe: Recipe) -> str:
    if text is None:
        return "missing text"
    if not text.strip():
        return "empty text"
    return "only stop words, numbers or symbols" if recipe.ngrams[0] == 1 else "no n-gram fits"
