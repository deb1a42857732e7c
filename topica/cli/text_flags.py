"""The flags that turn texts into a corpus, which `fit` and `search-k` share."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from topica.cli import values
from topica.cli.flag_groups import Group


class Preparation(NamedTuple):
    options: dict[str, Any]  # of `Corpus.from_file`, with the languages as typed
    deduplicate: bool
    passages: dict[str, int]  # the size for `Corpus.passages`; empty for whole documents
    inputs: list[Path | None]  # the files that these flags name


def _preparation(
    vocabulary: Annotated[
        Path | None, Option(help="The words of a file of counts, one a line.")
    ] = None,
    language: Annotated[
        str, Option(help="Picks stop words and stemmer: a name, a code or 'none'; one a NAME=FILE.")
    ] = "english",
    stopwords: Annotated[
        str | None, Option(help="Another stop list: a file of words, a language or 'none'.")
    ] = None,
    extra_stopwords: Annotated[
        list[str] | None, Option(help="More words to remove, separated by commas.")
    ] = None,
    keep_words: Annotated[
        list[str] | None, Option(help="Words to count as written, such as US,WHO.")
    ] = None,
    phrases: Annotated[bool, Option("--phrases", help="Learn phrases and join them.")] = False,
    phrase_list: Annotated[
        str | None, Option(help="Or join these: a file with one a line, or separated by commas.")
    ] = None,
    deduplicate: Annotated[
        bool, Option("--deduplicate", help="Leave out the documents that repeat an earlier one.")
    ] = False,
    stem: Annotated[bool, Option("--stem", help="Apply the Snowball stemmer.")] = False,
    ngrams: Annotated[str, Option(help="The longest run of words, or a range such as 2,3.")] = "1",
    min_df: Annotated[
        str | None, Option(help="Keep words in at least this many documents (5) or share (0.01).")
    ] = None,
    max_df: Annotated[
        str | None, Option(help="Keep words in at most this many documents (500) or share (0.9).")
    ] = None,
    max_features: Annotated[int | None, Option(help="Keep this many frequent words.")] = None,
    passages: Annotated[
        int | None, Option(min=1, help="Cut the documents into passages of this many sentences.")
    ] = None,
    passage_tokens: Annotated[
        int | None, Option(min=1, help="Or into passages of this many counted words.")
    ] = None,
) -> Preparation:
    if passages and passage_tokens:
        raise ValueError("Give --passages or --passage-tokens, but not both.")
    options = {
        "vocabulary": vocabulary,
        "language": language,
        "stopwords": values.stop_list(stopwords),
        "extra_stopwords": values.words(",".join(extra_stopwords or [])),
        "keep_words": values.words(",".join(keep_words or [])),
        "phrases": values.phrases(phrases, phrase_list),
        "stem": stem,
        "ngrams": values.lengths(ngrams),
        "min_df": values.documents("--min-df", min_df),
        "max_df": values.documents("--max-df", max_df),
        "max_features": max_features,
    }
    sizes = {"sentences": passages, "tokens": passage_tokens}
    inputs = [vocabulary, values.file_named(stopwords), values.file_named(phrase_list)]
    return Preparation(options, deduplicate, {unit: n for unit, n in sizes.items() if n}, inputs)


Preparing = Annotated[Preparation, Group(_preparation)]
