import re
from pathlib import Path

import pytest

import host
from host.bench_file import setting_names
from host.cli import main
from host.runs.records import Certificate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_every_setting_command_and_certificate_key_is_documented():
    names = (
        {name.split(".")[-1] for name in setting_names()} | set(Certificate.model_fields) | set(host.__all__)
    )
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL))))
    assert not names - quoted
    assert all(f"testbed {command}" in MANUAL for command in main.list_commands(None))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("api", "(?s)decide=.*Certified.setting=40"),
        ("framing", "20, 3, 1920. False False"),
        ("lava", "5, 60, 10"),
        ("running", r"(?s)1\d{6} .*1 packet"),
        ("networks", "3, 20, 10"),
    ],
)
def test_a_pages_python_runs(tmp_path, monkeypatch, capsys, page, expected):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL):
        exec(example, {})
    assert re.search(expected, capsys.readouterr().out)


def test_the_files_that_the_manual_names_exist():
    named = re.findall(
        r"(?<![\w/.])(?:testbed|host|drivers|lava_models|examples|benchmarks|tests)/[a-z0-9_/.]*[a-z/]",
        MANUAL,
    )
    assert len(named) > 20 and not [name for name in named if not (ROOT / name).exists()]
