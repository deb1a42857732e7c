"""From the files on a command line to one corpus."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topica
from topica.cli.messages import note
from topica.cli.text_flags import Preparation

if TYPE_CHECKING:
    from topica import Corpus

_USUAL = {
    "text": "text",
    "encoding": "utf-8",
    "language": "english",
    "stopwords": True,
    "ngrams": 1,
    "stem": False,
    "phrases": False,
}


def named(files: list[Path]) -> dict[str, Path]:
    """The arguments as NAME=FILE, if all are of that form."""
    parts = [str(file).partition("=") for file in files if not file.expanduser().exists()]
    if len(parts) < max(len(files), 2) or not all(name and path for name, _, path in parts):
        return {}
    return {name: Path(path) for name, _, path in parts}


def prepared(
    files: list[Path], store: Path | None, reading: dict[str, Any], preparation: Preparation
) -> "Corpus":
    """The corpus to fit: without repeats if asked, and then cut into any passages."""
    options, size = reading | preparation.options, preparation.passages
    if size and (store or named(files)):
        raise ValueError("Passages are cut in memory from one file: not with --store or NAME=FILE.")
    # The limits count the passages, which are what is fitted.
    limits = {name: options.pop(name) for name in ("min_df", "max_df", "max_features") if size}
    with warnings.catch_warnings():
        if size:  # these words are judged again, by the passages that use them
            warnings.filterwarnings("ignore", r"Removed \S+ words? that over")
        whole = _corpus(files, store, options)
    whole = whole.deduplicate() if preparation.deduplicate else whole
    if not size:
        return whole
    cut = whole.passages(**size, min_df=limits["min_df"], max_df=limits["max_df"])
    note(f"Cut {whole.num_docs:,} documents into {cut.num_docs:,} passages")
    return cut if limits["max_features"] is None else cut.trim(max_features=limits["max_features"])


def _corpus(files: list[Path], store: Path | None, reading: dict[str, Any]) -> "Corpus":
    """`reading` holds the arguments of `Corpus.from_file`, with the languages as typed."""
    sides = named(files)
    languages = [None if x.lower() == "none" else x for x in reading["language"].split(",")]
    if len(languages) != (len(sides) or 1):
        raise ValueError("Give --language one language for each NAME=FILE, as in en,es.")
    each: list[dict[str, Any]] = [
        _given(reading | {"language": language}) for language in languages
    ]
    if sides:
        if store:
            raise ValueError("--store holds one corpus, and cannot be used with NAME=FILE.")
        pairs = zip(sides.items(), each, strict=True)
        return topica.Corpus.stack(
            {n: topica.Corpus.from_file(x, **options) for (n, x), options in pairs}
        )
    if store:
        if (store.expanduser() / "corpus.json").is_file():
            raise ValueError(f"--store {str(store)!r} exists. To fit it: topica fit {store}")
        built = topica.DiskCorpus.build(files, store, **each[0])
        note(f"Saved the corpus to {store}")
        return built
    if len(files) > 1:
        raise ValueError("Several files need --store FOLDER, in which their counts are joined.")
    if not (files[0].expanduser() / "corpus.json").is_file():
        return topica.Corpus.from_file(files[0], **each[0])
    if given := list(each[0]):
        raise ValueError(f"{files[0]} is counted already, so {given[0]}= cannot apply to it.")
    return topica.DiskCorpus(files[0])


def _given(reading: dict[str, Any]) -> dict[str, Any]:
    """The arguments that differ from their defaults. A file of counts takes few of them."""
    return {
        name: value
        for name, value in reading.items()
        if (value != _USUAL[name] if name in _USUAL else value not in (None, []))
    }
