#!/usr/bin/env python3
"""Turns a page of docs/ into a man page: manual.py PAGE.md NAME.SECTION VERSION SUMMARY

It knows the Markdown that those pages use: headings, paragraphs, lists, tables, code and links.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAN_PAGES = {
    "command.md": "shunt(1)",
    "settings.md": "shunt-settings(7)",
    "troubleshooting.md": "shunt-troubleshooting(7)",
}
GLYPHS = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "~": r"\(ti", "^": r"\(ha", '"': r"\(dq"}


def escaped(text: str) -> str:
    text = "".join(GLYPHS.get(c, c if c.isascii() else rf"\[u{ord(c):04X}]") for c in text)
    return r"\&" + text if text.startswith(".") else text


def link(match: re.Match[str]) -> str:
    words, page = match.groups()
    return f"{words} (see {MAN_PAGES.get(page, page)})" if page else words


def inline(text: str) -> str:
    text = re.sub(r"\[([^]]+)\]\(([^)#]*)[^)]*\)", link, " ".join(text.split()))
    return re.sub(r"(`|\*\*)(.+?)\1", r"\\fB\2\\fR", escaped(text))


def table(lines: list[str]) -> Iterator[str]:
    """A row becomes a tagged paragraph, since a terminal is too narrow for the columns."""
    titles, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    for tag, first, *others in rows:
        yield from (".TP", inline(tag), inline(first))
        for title, cell in zip(titles[2:], others):
            yield from (".br", inline(f"{title}: {cell}"))


def block(text: str) -> Iterator[str]:
    lines = text.splitlines()
    if text.startswith("```"):
        yield from (".IP", ".EX", *map(escaped, lines[1:-1]), ".EE")
    elif text.startswith("# "):
        yield ".SH DESCRIPTION"
    elif text.startswith("## "):
        yield ".SH " + escaped(text[3:].replace("`", "").upper())
    elif text.startswith("### "):
        yield ".SS " + escaped(text[4:].replace("`", ""))
    elif text.startswith("|"):
        yield from table(lines)
    elif text.startswith(("- ", "1. ")):
        for mark, item in re.findall(r"^(-|\d+\.) (.*(?:\n .*)*)", text, re.MULTILINE):
            yield from (r".IP \(bu 2" if mark == "-" else f".IP {mark} 3", inline(item))
    else:
        yield from (".PP", inline(text))


def page(markdown: str, name: str, section: str, version: str, summary: str) -> Iterator[str]:
    yield f'.TH {escaped(name.upper())} {section} "" "Shunt {version}"'
    yield from (".nh", ".ad l", ".SH NAME", escaped(f"{name} - {summary}"))
    for text in re.findall(r"^```.*?^```|^\S.*?(?=\n\n|\n?\Z)", markdown, re.MULTILINE | re.DOTALL):
        yield from block(text)
    yield ".SH SEE ALSO"
    yield escaped(", ".join(other for other in MAN_PAGES.values() if other != f"{name}({section})"))


def main(source: str, output: str, version: str, summary: str) -> None:
    target = Path(output)
    lines = page(Path(source).read_text("utf-8"), target.stem, target.suffix[1:], version, summary)
    target.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
