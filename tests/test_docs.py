"""The manual's snippets and commands work."""

import re
import shlex
from pathlib import Path

import pytest
from cobaya import get_model

from bilc.cli import main, parser
from bilc.io.yaml_file import read_yaml
from bilc.workflow.campaign.file import read_campaign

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


def bilc_commands(page):
    lines = "".join(blocks(PAGES[page], "sh")).splitlines()
    found = (re.search(r"(?:^|&& |mpirun -n \d+ )bilc ([a-z].*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


def is_quick(words):
    """The others take minutes or need a chain. Their own tests run them at a smaller size."""
    return words[0] in ("examples", "simulate", "clean", "forecast") or words == ["plot", "cleaned"]


@pytest.mark.parametrize("page", sorted(filter(bilc_commands, PAGES)))
def test_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["examples"])
    for words in bilc_commands(page):
        assert parser().parse_args(words).command
        assert not is_quick(words) or main(words) == 0


def test_yaml_snippets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["examples", "-o", "."])
    main(["simulate", "bilc_r.yaml", "-o", "."])
    Path("observation.yaml").rename("my_maps.yaml")
    snippets = {}
    for page, text in PAGES.items():
        for number, snippet in enumerate(blocks(text, "yaml")):
            Path("snippet.yaml").write_text(snippet)
            snippets[page, number] = read_yaml(Path("snippet.yaml"))
            if "cases" in snippets[page, number]:
                assert all(case.fingerprint() for case in read_campaign(Path("snippet.yaml")))
    run = snippets["docs/blind.md", 0]
    del run["sampler"]
    assert get_model(run).loglike([0.01, 1])[0] > -10


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_paths_exist(page):
    text = PAGES[page]
    named = re.findall(r"\b(?:yaml|benchmarks|docs)/[\w/]+\.(?:yaml|py|csv|md)", text)
    assert [name for name in named if not (ROOT / name).exists()] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
