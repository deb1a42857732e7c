"""A MkDocs hook: each entry of a section in `nav` is a pattern, and a page is listed once."""

from pathlib import Path


def on_config(config):
    root, listed = Path(config.docs_dir), set()
    for section in config.nav:
        for title, patterns in section.items():
            found = [p.relative_to(root).as_posix() for x in patterns for p in sorted(root.glob(x))]
            section[title] = [page for page in dict.fromkeys(found) if page not in listed]
            listed.update(found)
