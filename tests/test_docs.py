"""The manual's snippets and commands work."""

import re
import shlex
from pathlib import Path

import pytest

from bilc.cli import main, parser

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(PAGES[page], "python")))
def test_python_snippets(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    main(["examples"])
    capsys.readouterr()
    names = {"__name__": "snippet"}
    for snippet in blocks(PAGES[page], "python"):
        exec(snippet, names)
    printed = capsys.readouterr().out
    assert printed.strip() and not re.search(r"\b(nan|inf)\b", printed)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_and_links_name_things_that_exist(page):
    text = PAGES[page]
    for line in "".join(blocks(text, "(?:sh|bash)")).splitlines():
        if found := re.search(r"(?:^| )bilc ([a-z].*)", line):
            parser().parse_args(shlex.split(found[1], comments=True))
    named = re.findall(r"\b(?:yaml|benchmarks|docs)/[\w/]+\.(?:yaml|py|csv|md)", text)
    linked = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    paths = [ROOT / name for name in named] + [(ROOT / page).parent / link for link in linked]
    assert [path for path in paths if not path.exists()] == []
