"""Builds the manual as a site in build-dev/docs/site. `./dev docs` installs the tools for it.

The pages are written for GitHub, so they are first copied, with what a site needs changed.
"""

import json
import os
import pathlib
import re
import shutil
import subprocess
import sys

from links import broken_links

HERE = pathlib.Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUT = ROOT / "build-dev/docs"
PAGES = OUT / "pages"
HEADERS = ROOT / "include/nestbuf"
CPP_PAGE = ROOT / "docs/api/cpp.md"
MAIN_PAGE = """/** @mainpage C++ API
This reference is generated from the public headers. The manual has
<a href="../docs/api/cpp.html">a list of the headers by topic</a>, and
<a href="../docs/start/cpp.html">a ten-minute start</a>. */
"""


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def for_doxygen(header):
    """A header's opening `//` comment describes the file."""
    text = header.read_text()
    opening = re.match(r"#pragma once\n\n((?://(?!/).*\n)*)", text)
    about = re.sub(r"(?m)^//", "///", opening[1])
    text = f"/// @file\n///\n{about}\n{text[opening.end() :]}"
    return re.sub(r"docs/([\w-]+)\.md", r'<a href="../docs/\1.html">\1</a>', text)


def page_for(source):
    """The page that shows a file or a folder of the repository."""
    if source.parent == HEADERS:
        return PAGES / "cpp" / f"{source.stem.replace('_', '__')}_8hpp.html"
    name = source.relative_to(ROOT)
    text = f"---\nsearch:\n  exclude: true\n---\n\n# {name}\n"
    for file in sorted(source.glob("*.*")) if source.is_dir() else [source]:
        text += f"\n## {file.name}\n" if source.is_dir() else ""
        text += f"\n````{file.suffix[1:]}\n{file.read_text()}````\n"
    write(PAGES / f"{name}.md", text)
    return PAGES / f"{name}.md"


def for_site(page):
    """Links to source files get pages, and names in the API's lists get their docstrings."""
    folder = PAGES / page.parent.relative_to(ROOT)

    def relink(link):
        source = (page.parent / link[1]).resolve()
        if not source.exists() or source.suffix in (".md", ".svg"):
            return link[0]
        return f"]({os.path.relpath(page_for(source), folder)})"

    text = re.sub(r"\]\(([\w./-]+)\)", relink, page.read_text())
    if page.parent.name == "api":
        level = 3 if "\n## " in text else 2
        entry = rf"::: \1\n    options:\n      heading_level: {level}\n"
        text = re.sub(r"(?m)^- `(nestbuf\.[\w.]+)`$", entry, text)
    return text


def navigation():
    """The site's menu in TOML: the sections of docs/index.md, and the pages in their tables."""
    sections = ['{ Overview = "README.md" }', '{ "The manual" = "docs/index.md" }']
    unlisted = {str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")}
    for section in (ROOT / "docs/index.md").read_text().split("\n## ")[1:]:
        items = []
        for title, link in re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\)", section):
            page = os.path.normpath(f"docs/{link}")
            unlisted.discard(page)
            items.append(f"{{ {json.dumps(title)} = {json.dumps(page)} }}")
        sections.append(f"{{ {json.dumps(section.splitlines()[0])} = [{', '.join(items)}] }}")
    if unlisted := unlisted - {"docs/index.md"}:
        sys.exit(f"docs/index.md does not list {', '.join(sorted(unlisted))}")
    return f"nav = [{', '.join(sections)}]"


def main():
    for folder in ("pages", "include", "site", ".cache"):
        shutil.rmtree(OUT / folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES / "docs")
    shutil.copy(HERE / "style.css", PAGES)
    settings = (HERE / "zensical.toml").read_text()
    write(OUT / "zensical.toml", settings.replace("nav = []", navigation()))
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]:
        write(PAGES / page.relative_to(ROOT), for_site(page))
    write(OUT / "include/main.dox", MAIN_PAGE)
    for header in HEADERS.glob("*.hpp"):
        if header.stem != "nestbuf" and f"/{header.name})" not in CPP_PAGE.read_text():
            sys.exit(f"{CPP_PAGE.relative_to(ROOT)} does not list {header.name}")
        write(OUT / header.relative_to(ROOT), for_doxygen(header))
    for command in (["doxygen", HERE / "Doxyfile"], ["zensical", "build", "--strict"]):
        if subprocess.run(command, cwd=OUT).returncode:
            sys.exit(f"{command[0]} failed")
    if faults := broken_links(OUT / "site"):
        sys.exit("\n".join(faults))
    print(f"Open {OUT / 'site/index.html'}")


if __name__ == "__main__":
    main()
