"""MkDocs hooks, so that the same pages read well in the repository and as a site."""

import re
from pathlib import Path

from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

DOCS = Path(__file__).resolve().parent
MODELS = DOCS.parent / "models"


def on_config(config):
    """Each entry of a section in `nav` is a pattern, and a page is listed once."""
    listed = set()
    for section in config.nav:
        for title, patterns in section.items():
            found = [p.relative_to(DOCS).as_posix() for x in patterns for p in sorted(DOCS.glob(x))]
            section[title] = [page for page in dict.fromkeys(found) if page not in listed]
            listed.update(found)


def on_files(files, config):
    """Each model's program becomes a page."""
    for path in sorted(MODELS.glob("[a-z]*.py")):
        content = f"# models/{path.name}\n\n````python\n{path.read_text('utf-8')}````\n"
        files.append(File.generated(config, f"source/{path.stem}.md", content=content))


def on_page_markdown(markdown, page, config, files):
    """A link to a program leads to its page; one to another file outside docs/ becomes text."""

    def relink(link):
        target = ((DOCS / page.file.src_uri).parent / link["path"]).resolve()
        if target.is_relative_to(DOCS) or not target.exists():
            return link[0]
        if target.parent != MODELS:
            return link["text"]
        url = get_relative_url(f"source/{target.stem}.md", page.file.src_uri)
        return f"[{link['text']}]({url})"

    return re.sub(r"\[(?P<text>[^\]]+)\]\((?P<path>\.\./[^)#]+)[^)]*\)", relink, markdown)
