"""Word and topic intrusion tasks (Chang, Boyd-Graber, Gerrish, Wang and Blei 2009)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from topica.analysis.sheets import Sheets, shuffled, topics_in_use
from topica.corpus.messages import some, warn
from topica.fitted.display import shown_words
from topica.fitted.documents import Documents
from topica.fitted.topics import Topics, as_topics, check_count

SHOWN_WORDS, SHOWN_TOPICS = 5, 3  # beside the intruder, as in the paper
TOPIC_WORDS = 8  # that describe a topic
POOL = 10  # an intruding word is among this many top words of another topic


def intrusion_tasks(
    fit: Any,
    corpus: Any = None,
    *,
    kind: str = "word",
    topics: Any = None,
    n: int = 1,
    seed: int = 0,
) -> Sheets:
    """Tasks that test whether readers see in the topics what the model does (Chang et al. 2009).

    Parameters
    ----------
    fit
    corpus : Corpus, optional
        The fitted corpus, which ``kind="topic"`` needs.
    kind : {"word", "topic"}
        "word": a topic's five top words, and an intruder that leads another topic and lies in the
        bottom half of this one. "topic": a document that the topic leads, its three largest topics,
        and an intruder from its smaller half.
    topics : list of topic numbers or names, optional
        By default all that are not dead.
    n : int
        Tasks for each topic, with different intruding words, or different documents.
    seed : int

    Returns
    -------
    sheet, key : DataFrame
        The sheet, for coders, has ``task``, any ``text``, the options ``option_1`` and so on, and
        an empty ``answer``. Tasks and options are shuffled. The key, for `score_intrusion`, has
        ``task``, ``topic``, ``name``, any ``id``, the options, and the number of the ``intruder``.
    """
    fit = as_topics(fit)
    fit._require_probabilities("intrusion_tasks")
    if kind not in ("word", "topic"):
        raise ValueError(f"kind is 'word' or 'topic', not {kind!r}.")
    count, rng = check_count(n, "n"), np.random.default_rng(check_count(seed, "seed", 0))
    numbers = topics_in_use(fit, topics)
    if kind == "word":
        tasks = [task for k in numbers for task in _word_tasks(fit, k, count, rng)]
    else:
        tasks = _topic_tasks(fit, corpus, numbers, count, rng)
    lack = "distinct intruding words" if kind == "word" else "documents that they lead"
    if not tasks:
        raise ValueError(f"There is no task to set: the topics have no {lack}.")
    if short := [k for k in numbers if sum(task["topic"] == k for task in tasks) < count]:
        warn(f"Topics {some(short, 20)} get under {count} tasks each, for lack of {lack}.")

    for task in tasks:
        options = task.pop("options")  # the intruder is the last
        order = rng.permutation(len(options))
        task |= {f"option_{place}": options[i] for place, i in enumerate(order, 1)}
        task["intruder"] = int(order.argmax()) + 1
    key = shuffled(fit, tasks, rng)
    sheet = key.drop(columns=["topic", "name", "id", "intruder"], errors="ignore")
    return Sheets(sheet.assign(answer=""), key.drop(columns="text", errors="ignore"))


def _word_tasks(fit: Topics, k: int, n: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    top, words, own = fit._top_columns(POOL, "prob"), fit.vocabulary, fit.topic_word[k]
    others = [j for j in topics_in_use(fit, None) if j != k]
    shown, pool = top[k, :SHOWN_WORDS], np.unique(top[others])
    pool = np.setdiff1d(pool[own[pool] <= np.median(own)], shown)
    if len(shown) == SHOWN_WORDS:
        for intruder in rng.permutation(pool)[:n]:
            yield {"topic": k, "options": [words[j] for j in (*shown, intruder)]}


def _topic_tasks(
    fit: Topics, corpus: Any, numbers: list[int], n: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    if corpus is None:
        raise ValueError("kind='topic' shows documents, so give the corpus that was fitted.")
    shares, documents = fit._require_doc_topic("intrusion_tasks"), Documents(fit, corpus)
    live = np.array(topics_in_use(fit, None))
    if len(live) <= SHOWN_TOPICS:
        raise ValueError(
            f"kind='topic' shows {SHOWN_TOPICS + 1} topics, and this fit has {len(live)} in use."
        )
    leads, labels = shares.argmax(1), [", ".join(top) for top in shown_words(fit, TOPIC_WORDS)]
    rows = np.concatenate(
        [documents.distinct(rng.permutation(np.flatnonzero(leads == k)), n) for k in numbers]
    )
    tasks = []
    for row, text in zip(rows, documents.texts(rows), strict=True):
        ranked = live[np.argsort(-shares[row, live], kind="stable")]
        intruder = rng.choice(ranked[max(SHOWN_TOPICS, len(live) // 2) :])
        options = [labels[k] for k in (*ranked[:SHOWN_TOPICS], intruder)]
        about = {"topic": int(leads[row]), "id": fit.doc_ids[row], "text": text}
        tasks.append(about | {"options": options})
    return tasks


def score_intrusion(key: pd.DataFrame, answers: Any) -> pd.DataFrame:
    """How often coders found the intruder: the model precision of Chang et al. (2009).

    Parameters
    ----------
    key : DataFrame
        From `intrusion_tasks`, or read back from a file.
    answers : DataFrame, dict or Series, or a list of them with one for each coder
        A filled sheet with the columns ``task`` and ``answer``, or answers by task. An answer is
        an option's number, or its text. Blank ones are left out.

    Returns
    -------
    DataFrame
        A row for each topic, and a last for all: ``topic``, ``name``, the numbers ``answered`` and
        ``correct``, their ratio ``precision`` with Wilson's 95% interval from ``lower`` to
        ``upper``, and the precision of a guess, ``chance``.
    """
    needed = ["task", "topic", "name", "intruder", "option_1"]
    if not isinstance(key, pd.DataFrame) or not set(needed) <= set(key):
        raise ValueError(
            f"key must be the second table from intrusion_tasks, with the columns {needed}."
        )
    if key["task"].duplicated().any():
        raise ValueError("key repeats a task. Score each call of intrusion_tasks on its own.")
    key = key.set_index("task")
    options = key.filter(regex=r"^option_\d+$")
    sheets = answers if isinstance(answers, list | tuple) else [answers]
    given = [pair for sheet in sheets for pair in _answered(sheet)]
    if not given:
        raise ValueError("No task has an answer. Fill the sheet's column 'answer'.")
    if unknown := [task for task, _ in given if task not in key.index]:
        raise ValueError(f"The key has no tasks {some(unknown)}. Is it this sheet's key?")
    tasks = key.loc[[task for task, _ in given]]
    chosen = [_option(task, answer, options.loc[task].tolist()) for task, answer in given]
    by_topic = (tasks["intruder"] == chosen).groupby(tasks["topic"].to_numpy())

    table = key.groupby("topic")[["name"]].first()
    counts = by_topic.agg(answered="size", correct="sum").reindex(table.index, fill_value=0)
    total = pd.DataFrame([{"name": "all topics", **counts.sum()}])
    table = pd.concat([table.join(counts).reset_index(), total], ignore_index=True)
    z, size = ndtri(0.975), table["answered"].where(table["answered"] > 0)
    rate, shrink = table["correct"] / size, 1 + z**2 / size
    centre = (rate + z**2 / (2 * size)) / shrink
    reach = z * np.sqrt(rate * (1 - rate) / size + (z / (2 * size)) ** 2) / shrink
    return table.astype({"topic": "Int64"}).assign(
        precision=rate,
        lower=(centre - reach).clip(0, 1),
        upper=(centre + reach).clip(0, 1),
        chance=1 / options.shape[1],
    )


def _answered(sheet: Any) -> list[tuple[Any, Any]]:
    if isinstance(sheet, pd.DataFrame) and {"task", "answer"} <= set(sheet):
        pairs = zip(sheet["task"], sheet["answer"], strict=True)
    elif isinstance(sheet, Mapping | pd.Series):
        pairs = sheet.items()  # type: ignore[assignment]
    else:
        raise ValueError(
            "answers must be a filled sheet with the columns 'task' and 'answer', a dict from "
            "task to answer, or a list of these with one for each coder."
        )
    return [(task, answer) for task, answer in pairs if pd.notna(answer) and str(answer).strip()]


def _option(task: Any, answer: Any, options: list[Any]) -> int:
    def folded(value: Any) -> str:  # a CSV file guards some texts with an apostrophe
        return str(value).strip().removeprefix("'").casefold()

    text, numbers = folded(answer), range(1, len(options) + 1)
    for number in numbers:
        if text in (f"{number}", f"{number}.0", f"option_{number}"):
            return number
    if text in (texts := list(map(folded, options))):
        return texts.index(text) + 1
    raise ValueError(
        f"The answer to task {task}, {answer!r}, is neither a number from 1 to {len(options)} nor "
        "one of its options."
    )
