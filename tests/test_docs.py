"""The manual's snippets and commands work."""

import os
import re
from pathlib import Path

import pytest
from cobaya import get_model
from inputs import write_manual_template
from sizes import write_run_files

from bilc.campaign.file import read_campaign
from bilc.cli import main
from bilc.io.yaml_file import read_yaml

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


def command_lines():
    """The validation and speed pages take minutes even when small, so they have their own mark."""
    for page, text in PAGES.items():
        lines = "".join(blocks(text, "sh")).splitlines()
        if re.search("validation|speed", page):
            yield from (pytest.param([line], id=line, marks=pytest.mark.figures) for line in lines)
        elif lines:
            yield pytest.param(lines, id=page, marks=[pytest.mark.slow] * (page != "README.md"))


@pytest.mark.parametrize("lines", list(command_lines()))
def test_commands(lines, tmp_path, monkeypatch, command, request):
    """As typed, in a folder whose run files and benchmarks are the small ones."""
    if request.node.get_closest_marker("figures"):
        request.getfixturevalue("pysm_data")
    if "namaster" in lines[0] and "NAMASTER_PYTHON" not in os.environ:
        pytest.skip("NAMASTER_PYTHON is not set")
    monkeypatch.setenv("BILC_SMALL", "1")
    write_run_files(tmp_path, short=True)
    for script in ROOT.glob("benchmarks/*.py"):
        (tmp_path / "benchmarks" / script.name).symlink_to(script)
    if "template.yaml" in lines[0]:
        write_manual_template(tmp_path, 256)
    for line in lines:
        if line.startswith("pip install"):
            install, line = line.split(" && ")
            assert install in (ROOT / ".ci/run").read_text()
        if line != "pytest":
            printed = command("bash", "-c", line, timeout=900)
            assert printed.strip() and "Traceback" not in printed


def test_examples_are_the_shipped_run_files(tmp_path):
    assert main(["examples", "-o", str(tmp_path)]) == 0
    for path in ROOT.glob("yaml/*.yaml"):
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()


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
