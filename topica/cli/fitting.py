"""The commands that fit a model: `fit` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import topica
from topica.cli import file_flags, sources, values
from topica.cli.messages import INTERRUPTED, note
from topica.cli.paths import writable
from topica.cli.reading import Words, overview
from topica.cli.settings import DEFAULT_MODEL, model_class

if TYPE_CHECKING:
    from topica import Corpus

_DEMO_WORDS = 8


def demo() -> None:
    """Fit LDA to statements with planted topics."""
    council = topica.datasets.council()
    _describe(council.corpus)
    found = topica.LDA(len(council.topic_names), seed=1).fit(council.corpus)
    planted = topica.Topics(council.topic_word, council.corpus.vocabulary)
    match = topica.align_topics(planted, found)
    truth, words = planted.top_words(_DEMO_WORDS), found.top_words(_DEMO_WORDS)
    pairs = {row.topic_a: row for row in match.aligned.itertuples()}
    for k, name in enumerate(council.topic_names):
        pair = pairs.get(k)
        verdict = f"topic {pair.topic_b}, cosine {pair.similarity:.3f}" if pair else "not found"
        print(f"{name}: {verdict}\n  planted  {', '.join(truth[k])}")
        if pair:
            print(f"  fitted   {', '.join(words[pair.topic_b])}")
    print(f"\nLDA found {len(pairs)} of {planted.num_topics} planted topics.")
    note("For your own texts: topica fit posts.csv --text body --topics 20 --out fit.topica")


def fit(
    files: Annotated[
        list[Path],
        Argument(
            help="A CSV, TSV, JSON, Parquet or Excel file, a folder of .txt, a file of counts, or "
            "a corpus on disk. Several need --store; for InfoCTM, two as NAME=FILE."
        ),
    ],
    *,
    model: Annotated[
        str, Option(help="A built-in model. Its settings are listed last.")
    ] = DEFAULT_MODEL,
    out: Annotated[Path | None, Option(help="Save the fit here.")] = None,
    store: Annotated[
        Path | None, Option(help="First count the files into this new folder, and fit from disk.")
    ] = None,
    manifest: Annotated[Path | None, Option(help="Save a JSON record of the fit here.")] = None,
    manifest_words: Annotated[
        int, Option(min=0, help="Top words a topic in that record; compare needs about 25.")
    ] = 0,
    words: Words = 10,
    text: file_flags.Text = "text",
    id: file_flags.Id = None,
    encoding: file_flags.Encoding = "utf-8",
    delimiter: file_flags.Delimiter = None,
    decimal: file_flags.Decimal = None,
    sheet: file_flags.Sheet = None,
    columns: file_flags.Columns = None,
    skip_rows: file_flags.SkipRows = None,
    dates: file_flags.Dates = None,
    vocabulary: file_flags.Vocabulary = None,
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
    method: Annotated[str, Option(help="svi or nuts.")] = "svi",
    max_passes: Annotated[int | None, Option(help="The most passes over the corpus.")] = None,
    tol: Annotated[float | None, Option(help="Stop below this relative change a pass.")] = None,
    batch_size: Annotated[int | None, Option(help="Documents a step.")] = None,
    learning_rate: Annotated[float | None, Option(help="Adam's, for gradient steps.")] = None,
    init: Annotated[
        str | None, Option(help="anchors, spectral, random, svd or a saved fit.")
    ] = None,
    num_warmup: Annotated[int | None, Option(help="NUTS: warm-up steps a chain.")] = None,
    num_samples: Annotated[int | None, Option(help="NUTS: draws a chain.")] = None,
    num_chains: Annotated[int | None, Option(help="NUTS: chains.")] = None,
    devices: Annotated[int | None, Option(min=1, help="Use only this many devices.")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Keep the state in this file, and resume from it.")
    ] = None,
    checkpoint_every: Annotated[float | None, Option(help="Seconds between checkpoints.")] = None,
    distributed: Annotated[
        bool, Option("--distributed", help="Join the other processes of a SLURM or MPI job.")
    ] = False,
    coordinator: Annotated[str | None, Option(help="Or join process 0 at this HOST:PORT.")] = None,
    num_processes: Annotated[int | None, Option(help="With --coordinator: how many.")] = None,
    process_id: Annotated[int | None, Option(help="With --coordinator: this one, from 0.")] = None,
    progress: Annotated[
        bool | None, Option(help="Show a progress bar; by default only in a terminal.")
    ] = None,
    **settings: Any,
) -> None:
    """Fit a model to a file of texts, and print its topics.

    Ctrl-C stops the fit, and saves it as it stands.
    """
    import jax

    from topica.inference.init.strategies import STRATEGIES
    from topica.inference.options import Options
    from topica.inference.problem import Stop
    from topica.inference.runtime import hosts

    start = None if init is None or init in STRATEGIES else Path(init).expanduser()
    if start and not start.is_file():
        raise ValueError(f"--init {init!r} is not a saved fit, or one of {', '.join(STRATEGIES)}.")
    named = sources.named(files)
    inputs = [*(named.values() or files), start, vocabulary]
    inputs += [values.file_named(stopwords), values.file_named(phrase_list)]
    checkpoint = checkpoint and writable("--checkpoint", checkpoint, inputs)
    inputs.append(checkpoint)
    out = out and writable("--out", out, inputs)
    manifest = manifest and writable("--manifest", manifest, [*inputs, out])
    if manifest_words and not manifest:
        raise ValueError("--manifest-words needs --manifest FILE.")
    chosen = model_class(model)(**settings)
    typed: dict[str, Any] = {
        "method": method.lower(),
        "max_passes": max_passes,
        "tol": tol,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "num_warmup": num_warmup,
        "num_samples": num_samples,
        "num_chains": num_chains,
        "progress": progress,
        "checkpoint": checkpoint,
        "checkpoint_every": checkpoint_every,
    }
    options = {name: value for name, value in typed.items() if value is not None}
    Options(**options)  # refuse a bad one before a long read

    if distributed or (coordinator, num_processes, process_id) != (None, None, None):
        if store:
            raise ValueError("Build the corpus once, with --store alone; then name its folder.")
        topica.join_cluster(coordinator, num_processes, process_id)
    if devices:
        if devices > jax.device_count():
            raise ValueError(f"--devices is {devices}, but JAX finds {jax.device_count()}.")
        options["devices"] = jax.devices()[:devices]

    reading = file_flags.arguments(
        text, id, encoding, delimiter, decimal, sheet, columns, skip_rows, dates
    )
    reading |= {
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
    corpus = sources.corpus(files, store, reading)
    if deduplicate:
        corpus = corpus.deduplicate()
    if hosts.leads():
        _describe(corpus)
    result = chosen.fit(corpus, init=topica.load(start) if start else init, **options)
    if not hosts.leads():
        return
    if out:
        result.save(out)
        note(f"Saved the fit to {out}")
    if manifest:
        topica.record_fit(result, corpus, manifest_words).save(manifest)
        note(f"Saved the manifest to {manifest}")
    print(overview(result, words))
    if result._record.stop is Stop.INTERRUPTED:
        raise typer.Exit(INTERRUPTED)


def _describe(corpus: "Corpus") -> None:
    from topica.corpus.display import removals

    for reason, count in corpus.dropped["reason"].value_counts().items():
        note(f"{count:,} left out: {reason}")
    if corpus._removed:
        note(removals(corpus).capitalize())
    note(
        f"Fitting {corpus.num_docs:,} documents, {corpus.num_words:,} words and "
        f"{corpus._rows.sum():,} tokens"
    )
