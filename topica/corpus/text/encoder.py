"""Texts as arrays of numbered tokens.

Python code runs once for each distinct piece of text. All that is done for each token, from
joining phrases to removing stop words, is done on arrays, a batch of texts at a time.
"""

import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from topica.corpus.text import phrases as scoring
from topica.corpus.text.analyser import Analyser, Phrase, join_phrase
from topica.corpus.text.order import TokenOrder
from topica.corpus.text.splitters import END, PARAGRAPH, WORD, Kind, Token

BATCH_CHARACTERS = 250_000
_CACHED_PIECES = 500_000
_ROUNDS = 2  # the second joins the phrases of the first, so a phrase has up to four counted words


class _Cache(dict[Any, int]):
    """A dict that computes what it lacks, and is otherwise as quick as any."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> int:
        self[key] = value = self._compute(key)
        return value


class Spans(NamedTuple):
    """Where each of a text's tokens lies in `text`, in characters."""

    text: str
    terms: list[str]
    starts: np.ndarray
    stops: np.ndarray
    cuts: np.ndarray  # where to cut before it: its start, or that of the sentence that it opens


class Encoder:
    """Numbers each distinct token, a (term, kind) pair, and keeps count of how often it occurs."""

    def __init__(
        self, analyser: Analyser, phrases: Sequence[Phrase], ngrams: tuple[int, int]
    ) -> None:
        self.analyser, self._ngrams = analyser, ngrams
        self.terms: list[str] = []
        self._term_ids: dict[str, int] = {}
        self._first_tokens, self._other_tokens = array("i"), dict[tuple[int, Kind], int]()
        self._token_terms, self._token_kinds = array("i"), array("b")
        self._totals = np.zeros(0, np.int64)
        self._end = self._token(END)
        self._forget_pieces()
        self.set_phrases(phrases)

    def set_phrases(self, phrases: Sequence[Phrase]) -> None:
        kinds = {phrase: Kind.WORD for phrase in phrases}
        for phrase in phrases if self.analyser.user_stopwords else ():
            if self.analyser.user_stopwords.matches(join_phrase(phrase)):
                kinds[phrase] = Kind.USER_STOP
        kinds |= {phrase: Kind.USER_STOP for _, phrase in self.analyser.stop_phrases}
        self._phrases, self.phrase_totals = list(kinds), dict.fromkeys(kinds, 0)
        tokens = [self._token((join_phrase(phrase), kind)) for phrase, kind in kinds.items()]
        self._phrase_tokens = np.array(tokens, np.int32)
        terms = [[self._term(term) for term in phrase] for phrase in kinds]
        self._matcher = scoring.PhraseMatcher(terms) if kinds else None

    def learn_phrases(self, texts: Sequence[str]) -> list[Phrase]:
        """The collocations of some texts, which this encoder joins from now on."""
        batches = [self._read(batch)[0] for batch in _batches(texts)]
        learned: set[Phrase] = set()
        for round in range(_ROUNDS + 1 if batches else 0):
            self.set_phrases(sorted(learned))
            joined = [self._join(ids)[0] for ids in batches]
            kinds = np.array(self._token_kinds)
            totals = sum(np.bincount(ids, minlength=len(kinds)) for ids in joined)
            assert isinstance(totals, np.ndarray)
            if round == _ROUNDS:
                # Some were only steps to longer ones.
                least = scoring.min_count(totals[kinds < Kind.PUNCTUATION].sum())
                learned = {phrase for phrase in learned if self.phrase_totals[phrase] >= least}
                break
            parts = dict(zip(self._phrase_tokens.tolist(), self._phrases, strict=True))
            for run in scoring.collocations(joined, kinds, totals):
                terms = (parts.get(i) or [self.terms[self._token_terms[i]]] for i in run)
                learned.add(tuple(itertools.chain(*terms)))
        self.set_phrases(sorted(learned))
        return sorted(learned)

    def encode(self, texts: Iterable[str | None]) -> tuple[TokenOrder, list[str]]:
        """The counted tokens of some texts, and their sorted vocabulary."""
        ids, lengths, firsts = array("i"), array("q", [0]), array("b")
        for batch in _batches(texts):
            tokens, offsets, _ = self._read(batch)
            joined, sources = self._join(tokens)
            totals = np.bincount(joined, minlength=len(self._token_kinds))
            totals[: len(self._totals)] += self._totals
            self._totals = totals
            terms, at, first = self._counted(joined)
            ids.frombytes(terms.tobytes())
            firsts.frombytes(first.tobytes())
            lengths.extend(np.diff(np.searchsorted(sources[at], offsets)).tolist())
        self._forget_pieces()

        all_ids, used = np.asarray(ids), np.zeros(len(self.terms), bool)
        blocks = np.array_split(all_ids, 1 + len(ids) // 2**18)
        for block in blocks:
            used[block] = True
        in_order = sorted(np.flatnonzero(used).tolist(), key=self.terms.__getitem__)
        columns = np.zeros(len(self.terms), np.int32)
        columns[in_order] = np.arange(len(in_order))
        for block in blocks:
            block[:] = columns[block]
        starts = None if self.analyser.custom else np.asarray(firsts).view(bool)
        return TokenOrder(all_ids, np.cumsum(lengths), starts), [self.terms[i] for i in in_order]

    def totals(self, *kinds: Kind) -> np.ndarray:
        """How often `encode` has met each of `terms` as one of these kinds."""
        tokens = np.flatnonzero(np.isin(self._token_kinds, kinds)[: len(self._totals)])
        terms = np.asarray(self._token_terms)[tokens]
        return np.bincount(terms, self._totals[tokens], len(self.terms)).astype(np.int64)

    def locate(self, text: str) -> Spans:
        """The counted tokens of one text, with their places in it once it is cleaned."""
        splitter = self.analyser.splitter
        text = splitter.clean(text)
        pieces = splitter.split(text)
        if (bounds := _bounds(text, pieces)) is None:  # a user's tokenizer changed its words
            bounds = _bounds(text := " ".join(pieces), pieces)
        assert bounds is not None
        tokens, _, sizes = self._expand([pieces])
        starts, stops = np.repeat(bounds, sizes, axis=0).T
        joined, sources = self._join(tokens)
        terms, at, first = self._counted(joined)
        begins, lasts = sources[at], sources[at + 1] - 1
        ends = np.flatnonzero(tokens == self._end)
        after_previous = stops[ends[np.searchsorted(ends, np.append(0, begins)[:-1])]]
        cuts = np.where(first, np.minimum(after_previous, starts[begins]), starts[begins])
        return Spans(text, [self.terms[i] for i in terms], starts[begins], stops[lasts], cuts)

    def _read(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        splitter = self.analyser.splitter
        return self._expand(splitter.split(splitter.clean(x)) if x else [] for x in texts)

    def _expand(self, documents: Iterable[list[str]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All tokens, a sentence end after each document; their offsets; and each piece's size."""
        if len(self._pieces) > _CACHED_PIECES:
            self._forget_pieces()
        lengths = [0]

        def measured() -> Iterator[list[str]]:
            for pieces in documents:
                lengths.append(len(pieces))
                yield pieces

        pieces = itertools.chain.from_iterable(measured())
        at = np.fromiter(map(self._pieces.__getitem__, pieces), np.intp)
        at = np.insert(at, np.cumsum(lengths)[1:], 0)
        counts = np.cumsum(lengths) + np.arange(len(lengths))
        table = np.asarray(self._piece_offsets)
        firsts = table[at]
        sizes = table[at + 1] - firsts
        offsets = np.append(0, np.cumsum(sizes))
        sources = np.repeat(firsts - offsets[:-1], sizes) + np.arange(offsets[-1])
        return np.asarray(self._piece_tokens)[sources], offsets[counts], sizes

    def _join(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens with each phrase as one, and the position from which each came."""
        if self._matcher is None:
            return tokens, np.arange(len(tokens))
        starts, lengths, numbers = self._matcher.find(np.asarray(self._token_terms)[tokens])
        tokens, stays = tokens.copy(), np.ones(len(tokens), bool)
        tokens[starts] = self._phrase_tokens[numbers]
        for step in range(1, lengths.max(initial=0)):
            stays[starts[lengths > step] + step] = False
        for number, count in zip(*(x.tolist() for x in np.unique_counts(numbers)), strict=True):
            self.phrase_totals[self._phrases[number]] += count
        sources = np.flatnonzero(stays)
        return tokens[sources], sources

    def _counted(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The counted terms, their positions among `tokens`, and whether each opens a sentence."""
        kinds = np.asarray(self._token_kinds)[tokens]
        at = np.flatnonzero(kinds <= Kind.KEPT)
        terms = np.asarray(self._token_terms)[tokens[at]]
        sentences = np.cumsum(kinds == Kind.SENTENCE_END, dtype=np.int32)[at]
        if self._ngrams != (1, 1):
            terms, rows = self._with_ngrams(terms, sentences)
            at, sentences = at[rows], sentences[rows]
        return terms, at, np.diff(sentences, prepend=-1) > 0

    def _with_ngrams(self, terms: np.ndarray, sentences: np.ndarray) -> tuple[np.ndarray, Any]:
        """The runs of each length, in the order of their first words; and those words' rows."""
        low, high = self._ngrams
        runs = np.full((len(terms), high), -1, np.int32)
        runs[:, 0], names = terms, self.terms
        for extra in range(1, high):
            rows = np.flatnonzero(sentences[:-extra] == sentences[extra:])
            keys = runs[rows, extra - 1].astype(np.int64) << 32 | terms[rows + extra]
            keys, inverse = np.unique(keys, return_inverse=True)
            ids = [self._term(f"{names[k >> 32]}_{names[k & 0xFFFFFFFF]}") for k in keys.tolist()]
            runs[rows, extra] = np.array(ids, np.int32)[inverse]
        rows, lengths = np.nonzero(runs[:, low - 1 :] >= 0)
        return runs[rows, lengths + low - 1], rows

    def _forget_pieces(self) -> None:
        """Piece 0 is the end of a document."""
        self._pieces = _Cache(self._piece)
        self._classified = _Cache(lambda token: self._token(self.analyser.classify(token)))
        self._piece_tokens, self._piece_offsets = array("i", [self._end]), array("q", [0, 1])

    def _piece(self, piece: str) -> int:
        analyser, tokens, offsets = self.analyser, self._piece_tokens, self._piece_offsets
        for token in analyser.splitter.analyse(str(piece)):
            # Marks recur, and stems are slow. For other words a second cache costs what it saves.
            if token[1] is WORD and not analyser.stems:
                tokens.append(self._token(analyser.classify(token)))
            else:
                tokens.append(self._classified[token])
        offsets.append(len(tokens))
        return len(offsets) - 2

    def _token(self, token: Token) -> int:
        term, kind = self._term(token[0]), token[1]
        # A term is nearly always of one kind, whose token is found without a dict.
        number, unused = self._first_tokens[term], len(self._token_terms)
        if number < 0:
            number = self._first_tokens[term] = unused
        elif self._token_kinds[number] != kind:
            number = self._other_tokens.setdefault((term, kind), unused)
        if number == unused:
            self._token_terms.append(term)
            self._token_kinds.append(kind)
        return number

    def _term(self, term: str) -> int:
        number = self._term_ids.get(term)
        if number is None:
            number = self._term_ids[term] = len(self.terms)
            self.terms.append(term)
            self._first_tokens.append(-1)
        return number


def _batches(texts: Iterable[str | None]) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text or "")
        size += len(batch[-1]) + 1
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _bounds(text: str, pieces: list[str]) -> np.ndarray | None:
    """The start and stop of each piece, and of the document's end; None if one is not there."""
    bounds, stop = [], 0
    for piece in pieces:
        start = stop
        if piece != PARAGRAPH:
            if (start := text.find(piece, stop)) < 0:
                return None
            stop = start + len(piece)
        bounds.append((start, stop))
    return np.array([*bounds, (len(text), len(text))])
