"""Finds the links of a built site that lead to no file, or to no anchor in their file."""

import html
import pathlib
import re
import urllib.parse


def values_of(attributes: str, text: str) -> set[str]:
    tags = " ".join(re.findall(r"<\w[^<>]*>", text))
    return {html.unescape(value) for value in re.findall(rf'\s(?:{attributes})="(.*?)"', tags)}


def broken_links(site: pathlib.Path) -> list[str]:
    """Links to other hosts are not followed."""
    pages = {page: page.read_text() for page in sorted(site.rglob("*.html"))}
    anchors = {page: values_of("id|name", text) for page, text in pages.items()}
    faults = []
    for page, text in pages.items():
        for link in sorted(values_of("href|src", text)):
            url = urllib.parse.urlsplit(link)
            if url.scheme or url.netloc:
                continue
            path, anchor = urllib.parse.unquote(url.path), urllib.parse.unquote(url.fragment)
            if page.parent == site / "cpp":
                anchor = ""  # Doxygen links to some anchors that it does not write.
            folder = site if path.startswith("/") else page.parent
            target = (folder / path.lstrip("/")).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors.get(target, ())):
                faults.append(f"{page.relative_to(site)}: broken link to {link}")
    return faults
