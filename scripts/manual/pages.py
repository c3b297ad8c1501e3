"""MkDocs hooks that make the site's pages: the README, all that it leads to, and the reference.

Pages keep their places in the repository, so a link that works there works on the site.
"""

import importlib
import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
CONTENTS = "docs/README.md"
#: The reference has each name in these modules' `__all__`.
MODULES = {
    "Runs": "cstar_experiments",
    "Estimators": "cstar_experiments.estimators",
    "Algebras": "cstar_experiments.algebras",
    "Layer functions": "cstar_experiments.layers",
    "Linen layers and nets": "cstar_experiments.nets",
    "NNX layers": "cstar_experiments.nnx",
    "Equivariant nets": "cstar_experiments.equivariant",
    "Equivariant NNX layers": "cstar_experiments.equivariant.nnx",
}
#: The path in a relative Markdown link, without its anchor.
LINK = re.compile(r"(?<=\]\()[^()#:\s]+(?=[)#])")
PICTURES = (".png", ".gif", ".svg")
STYLE = ".md-grid { max-width: 80rem } .md-typeset table code { word-break: normal }"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    found = [file for file in files if file.src_dir != config.docs_dir]  # The theme's.
    manual = sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))
    for path in _reached(["README.md", *manual]):
        if _is_source(path):
            found.append(File.generated(config, f"{path}.md", content=_listing(path)))
        else:
            found.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    reference = {title: f"reference/{module}.md" for title, module in MODULES.items()}
    for title, path in reference.items():
        found.append(File.generated(config, path, content=_reference(title)))
    found.append(File.generated(config, "wide.css", content=STYLE))
    config.extra_css = ["wide.css"]
    sections = _sections()
    sections["Reference"] += [{f"API: {title}": path} for title, path in reference.items()]
    sections["Start here"].insert(0, {"Contents": CONTENTS})
    sections["Experiments"].insert(0, {"Results": "results/README.md"})
    config.nav = [{"Home": "README.md"}, *({title: pages} for title, pages in sections.items())]
    return Files(found)


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Points the links to source files at their listings."""

    def shown(link: re.Match[str]) -> str:
        path = _resolved(page.file.src_uri, link[0])
        return f"{link[0].rstrip('/')}.md" if _is_source(path) else link[0]

    return LINK.sub(shown, markdown)


def _sections() -> dict[str, list[dict[str, str]]]:
    """The menu's tabs: each heading of the contents, with the pages that are listed under it."""
    sections = {}
    for part in (ROOT / CONTENTS).read_text("utf-8").split("\n## ")[1:]:
        links = re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\)", part)
        sections[part.splitlines()[0]] = [{name: f"docs/{page}"} for name, page in links]
    return sections


def _reached(pages: list[str]) -> list[str]:
    """The pages, and all files that their links lead to. MkDocs itself reports broken links."""
    paths = list(pages)
    for path in paths:
        links = LINK.findall((ROOT / path).read_text("utf-8")) if path.endswith(".md") else []
        for linked in (_resolved(path, link) for link in links):
            if linked not in paths and (ROOT / linked).exists():
                paths.append(linked)
    return paths


def _resolved(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _is_source(path: str) -> bool:
    return (ROOT / path).exists() and not path.endswith((".md", *PICTURES))


def _listing(path: str) -> str:
    """A file, or a folder's code and configs."""
    place = ROOT / path
    inside = sorted([*place.rglob("*.py"), *place.rglob("*.yaml")]) if place.is_dir() else [place]
    blocks = [
        f'```{file.suffix[1:]} title="{file.relative_to(ROOT)}"\n{file.read_text("utf-8")}```'
        for file in inside
    ]
    return "\n\n".join([f"# {path}", *blocks])


def _reference(title: str) -> str:
    module = importlib.import_module(MODULES[title])
    entries = [f"::: {module.__name__}.{name}" for name in module.__all__]
    return "\n\n".join([f"# {title}", f"`{module.__name__}`", str(module.__doc__), *entries])
