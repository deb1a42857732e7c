"""The corpus: counts, vocabulary and metadata that stay aligned."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topica.corpus import display, duplicates, inputs, interop, stacking
from topica.corpus.base import CorpusBase
from topica.corpus.files import matrices
from topica.corpus.files.options import ReadOptions
from topica.corpus.files.reading import read_documents
from topica.corpus.text import segmentation
from topica.corpus.text.cleaning import Cleaner
from topica.corpus.text.order import encode
from topica.corpus.text.phrases import TextSample
from topica.corpus.text.pruning import COMMON, RARE, Pruning, WordStats
from topica.corpus.text.stopwords import match_tokens
from topica.corpus.text.unpruned import Unpruned
from topica.display import cards


class Corpus(CorpusBase):
    """Documents as word counts. Build one with a ``from_*`` method.

    Attributes
    ----------
    counts : scipy.sparse.csr_array (D, V)
        int32, or float64 for fractional weights.
    vocabulary : list of str
        The word of each column.
    metadata : pandas.DataFrame
        Indexed by document id; row i describes row i of `counts`. It may be edited or replaced:
        rows that have moved are put back by id, or else a ValueError is raised.
    dropped : pandas.DataFrame
        Indexed by id: each document left out, with its ``reason``.
    truth : dict or None
        For a simulated corpus, the value of each site that made it.
    """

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
        columns: Sequence[str] | None = None,
        skip_rows: int | Iterable[int] | None = None,
        dates: Mapping[str, str | None] | None = None,
        vocabulary: str | os.PathLike[str] | Iterable[str] | None = None,
        **options: Any,
    ) -> "Corpus":
        """Read a table of texts, a folder of ``.txt`` files, or a file of counts.

        Tables are CSV, TSV, JSON, JSON Lines, Parquet or Excel files, or have one document a line.
        Counts are LDA-C, UCI or Matrix Market files.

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
        columns
            The names of the columns of a delimited file or a sheet that has no header.
        skip_rows
            Rows of such a file to skip, counted from 0 with the header; or how many at its top.
        dates
            The format of each column of dates that is ambiguous, as in ``{"day": "%Y%m%d"}``;
            or ``"excel"``, ``"unix"`` or ``"unix-ms"`` for numbers; or None to leave it as it is.
        vocabulary
            For counts: the words, or a file with one a line. By default the one beside `path`.
        **options
            The text options of `from_texts`; for counts, the limits of `from_matrix`.
        """
        reading = ReadOptions(
            text, id, encoding, delimiter, decimal, sheet, columns, skip_rows, dates, vocabulary
        )
        if matrices.holds_counts(path, reading):
            return cls.from_matrix(*matrices.read_counts(path, reading, options), **options)
        return cls.from_dataframe(read_documents(path, reading), text, id, **options)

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
        keep_words: Iterable[str] | None = None,
        phrases: Iterable[str] | bool | None = None,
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
            Words to remove as well. In either list, an entry may be a phrase, a stem or a glob.
        keep_words
            Words to count as they are written, though cleaning would remove them. One with a
            capital, such as ``"US"``, matches only in that case.
        phrases
            True to learn collocations, or a list. Each becomes one token, joined by ``_``.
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
            By default `min_df` is 2 and, if neither is given, `max_df` is 0.8. A small corpus
            gets these in part, and one of a few documents not at all.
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
        pruning = Pruning(min_df, max_df, max_features).with_defaults()
        cleaner = Cleaner(
            lambda: TextSample(checked),
            phrases,
            language=language,
            stopwords=stopwords,
            extra_stopwords=extra_stopwords,
            keep_words=keep_words,
            stem=stem,
            ngrams=ngrams,
            tokenizer=tokenizer,
        )
        order, words = cleaner.encoder.encode(checked)
        recipe, removed = cleaner.recipe, cleaner.report()
        corpus = cls._from_parts(order.count(len(words)), words, table, recipe, None, checked)
        corpus._removed = removed
        corpus._unpruned = Unpruned(order, words, np.ones(len(words), bool), pruning)
        corpus = corpus._pruned(
            pruning, lambda row: cleaner.explain_empty(checked[row]), overwrite=True
        )
        duplicates.warn_if_many(corpus.duplicates, corpus.metadata.index, corpus._texts)
        return corpus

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

        The other arguments are those of `from_texts`; stop words and globs must match in case.
        """
        if isinstance(token_lists, str):
            raise TypeError(
                "token_lists is one string. Use Corpus.from_texts([text]), or "
                "Corpus.from_tokens([text.split()])."
            )
        items = inputs.as_list(token_lists, "token_lists")
        table = inputs.document_table(token_lists, len(items), metadata, id)
        pruning = Pruning(min_df, max_df, max_features)
        order, words = encode(map(inputs.token_list, items, table.index))
        corpus = cls._from_parts(order.count(len(words)), words, table, order=order)
        if not (stop := np.array(match_tokens(stopwords, words), bool)).any():
            return corpus._pruned(pruning, lambda _: "no tokens")
        corpus = corpus._with_words(~stop, {"stop words": int(stop[order.ids].sum())})
        return corpus._pruned(pruning, lambda _: "no tokens, or only stop words")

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
        return corpus._pruned(pruning, lambda _: "all counts are zero")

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

    @property
    def texts(self) -> pd.Series | None:
        """Each document's text, by id; None for a corpus of tokens or counts, or one on disk."""
        if self._texts is None:
            return None
        return pd.Series(list(self._texts), self.metadata.index, object, "text")

    @property
    def duplicates(self) -> pd.DataFrame:
        """Indexed by id: each document that repeats an earlier one, whose id is ``duplicate_of``.

        Texts are compared if there are any; failing that tokens, or else counts.
        """
        if self._texts is not None:
            return duplicates.among_texts(list(self._texts), self.metadata.index)
        if self._order is not None:
            keys = duplicates.token_keys(self._order)
        else:
            keys = duplicates.count_keys(self._rows)
        return duplicates.table(keys, self.metadata.index)

    @property
    def num_docs(self) -> int:
        """The number of documents, D."""
        return int(self._rows.shape[0])

    @property
    def num_words(self) -> int:
        """The size of the vocabulary, V."""
        return int(self._rows.shape[1])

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

    def deduplicate(self) -> "Corpus":
        """A corpus without the `duplicates`, which join `dropped`. The first of each stays."""
        repeated = self.metadata.index.isin(self.duplicates.index)
        return self._without(repeated, lambda _: "repeats an earlier document")

    def trim(
        self,
        *,
        min_df: float | None = None,
        max_df: float | None = None,
        max_features: int | None = None,
    ) -> "Corpus":
        """A corpus without the words that these documents never use, or that miss a limit.

        The limits are those of `from_texts`, with no defaults. No word ever comes back.
        """
        pruning = Pruning(1 if min_df in (None, 0) else min_df, max_df, max_features)
        corpus = self._pruned(pruning, lambda _: "no words")
        corpus._unpruned = corpus._unpruned and corpus._unpruned.limited_to(corpus.vocabulary)
        return corpus

    def passages(
        self,
        *,
        sentences: int | None = None,
        tokens: int | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
    ) -> "Corpus":
        """Cut each document into runs of `sentences` (by default one), or of kept `tokens`.

        Passages are numbered from 0, and a document's last may be short. They keep their parent's
        metadata, and add ``passage_of``, its id, and ``passage_position``, their middle as a share
        of its tokens.

        `min_df` and `max_df` count passages. So do the default limits of a corpus of texts: words
        that these removed from whole documents are judged again.
        """
        segmentation.check_sizes(sentences, tokens)
        limits, unpruned = Pruning(min_df, max_df), None if self._fixed_words else self._unpruned
        if unpruned is None and limits == Pruning():
            return self._cut(sentences, tokens)
        if unpruned is None:
            return self._cut(sentences, tokens).trim(min_df=min_df, max_df=max_df)

        words = list(itertools.compress(unpruned.words, unpruned.allowed))
        order = unpruned.over(words)
        documents = self._from_parts(
            order.count(len(words)), words, self.metadata, self._recipe, order, self._texts
        )
        documents._removed = {k: n for k, n in self._removed.items() if k not in (RARE, COMMON)}
        passages = documents._cut(sentences, tokens)
        pruning = limits.with_defaults(unpruned.pruning.rare, unpruned.pruning.common)
        stats = WordStats.of(passages.counts)
        keep, _, removed = pruning.select(stats, words, lambda: passages.counts)
        keep = keep & (stats.docs > 0)
        if limits == Pruning():  # cut again, so that every passage has its full size
            return documents._with_words(keep, removed)._cut(sentences, tokens)
        return passages._with_words(keep, removed)._without_empty(passages, lambda _: "no words")


Corpus._in_memory = Corpus
