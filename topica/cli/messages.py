"""Exit codes, and the library's messages in the command line's terms."""

import re
import sys
from collections.abc import Mapping

DRIFTED, BAD_INPUT, CRASHED, INTERRUPTED = 1, 2, 3, 130

# Advice whose Python form has no flag of the same name.
_PHRASES = {
    "; corpus.dropped gives the reasons": "",
    "corpus.duplicates lists them, and corpus.deduplicate() drops": "--deduplicate drops",
    "cut the documents into passages": "--passages 10",
    "pass others as metadata=, indexed by document id": "give the fitted file as --corpus",
    "columns=['text']": "--columns text",
    "columns=['id', 'label', 'text']": "--columns id,label,text",
    "skip_rows=[1]": "--skip-rows '[1]'",
    "skip_rows=[1, 2]": "--skip-rows 1,2",
    ", or pass your own tokenizer=": "",
    "Pass stem=False": "Leave out --stem",
    "stopwords=[...]": "--stopwords FILE",
    "null='permutation'": "the permutation test, in Python,",
    "record_fit(fit, corpus, topic_words_n=25)": "topica fit --manifest FILE --manifest-words 25",
    "record_fit(...).save(path)": "topica fit --manifest FILE",
    "topic_words_n": "--manifest-words",
}
_DATES = re.compile(r"dates=\{'([^']*)': '?([^'}]*)'?\}")
_PARTS = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""  # quoted text is the user's own
    r"|(?<![^\s(])(?P<name>[a-z_]+)(?:(?P<equals>=)(?P<value>None|(?=[\w'\"-]))?|(?![\w/]|\.\w))"
)


def note(line: str) -> None:
    """Write one line to standard error, with control characters escaped."""
    line = " ".join(line.splitlines())
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line), file=sys.stderr)


def reworded(message: str, flags: Mapping[str, str]) -> str:
    """The message with each Python argument in `flags` replaced by its flag."""
    for python, command in _PHRASES.items():
        message = message.replace(python, command)
    message = _DATES.sub(r"--dates '\1=\2'", message)

    def replace(part: re.Match[str]) -> str:
        name, value = part["name"], part["value"]
        if name not in flags:
            return part[0]
        if part["equals"]:
            return flags[name] + ("" if value is None else f" {value.lower()}")
        # Most arguments are also plain words, such as "text".
        is_subject = part.start() == 0 and message.startswith(" must ", part.end())
        return flags[name] if is_subject or "_" in name else name

    return _PARTS.sub(replace, message)
