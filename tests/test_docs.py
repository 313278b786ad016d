"""Run the manual's examples, and check its relative links and their anchors."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

from cloche.cli.app import app
from cloche.climate.simulator import simulate

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?!https?:)([^)]+)\)")
ROWS_PER_DAY = 144
LOG_DAYS = 6


def get_relative_path(page):
    return page.relative_to(ROOT).as_posix()


def find_examples(page):
    """Return (language, code) for each `python` and `sh` block. `console` blocks are not run."""
    blocks = CODE_BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in blocks if language in {"python", "sh"}]


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in HEADING.findall(read_prose(page))}


def find_links(page):
    """Return (target path, anchor) for each relative link. The anchor is empty if the link has none."""
    links = [unquote(link).partition("#") for link in RELATIVE_LINK.findall(read_prose(page))]
    return [((page.parent / path if path else page).resolve(), anchor) for path, _, anchor in links]


def find_broken_links(page):
    return [
        (target, anchor)
        for target, anchor in find_links(page)
        if not target.exists() or (anchor and anchor not in find_anchors(target))
    ]


EXAMPLE_PAGES = [page for page in PAGES if find_examples(page)]


@pytest.fixture(scope="module")
def simulation():
    return simulate(LOG_DAYS + 2)


@pytest.fixture
def example_directory(simulation, tmp_path, monkeypatch):
    """Change to a directory with a simulated log.csv, and hourly weather after it in weather.csv."""
    log_row_count = LOG_DAYS * ROWS_PER_DAY
    simulation.iloc[:log_row_count].to_csv(tmp_path / "log.csv")
    simulation.filter(like="out_").interpolate().iloc[log_row_count - 12 :: 6].to_csv(tmp_path / "weather.csv")
    monkeypatch.chdir(tmp_path)


def test_pages_and_examples_are_discovered():
    """Pytest skips a test with an empty parameter list, so the tests below cannot detect an empty glob."""
    expected_paths = {"README.md", "README.zh.md", "docs/start.md", "docs/reference/python.md"}
    assert expected_paths <= {get_relative_path(page) for page in EXAMPLE_PAGES}


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize("page", EXAMPLE_PAGES, ids=get_relative_path)
def test_examples_run(page):
    namespace = {"__name__": "__main__"}
    for language, code in find_examples(page):
        if language == "python":
            exec(compile(code, get_relative_path(page), "exec"), namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if command := shlex.split(line, comments=True):
                assert command[0] == "cloche", f"An `sh` block may contain only cloche commands: {line}"
                assert not app(command[1:], standalone_mode=False), line


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_every_manual_page_is_linked_from_another_page():
    linked_paths = {target for page in PAGES for target, _ in find_links(page) if target != page.resolve()}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} - linked_paths == set()


def test_missing_files_and_anchors_are_detected(tmp_path):
    page = tmp_path.resolve() / "page.md"
    page.write_text(
        "# The `local` model\n"
        "```sh\n# comment\n```\n"
        "[a](#the-local-model) [b](page.md#the-local-model) [c](#comment) [d](page.md#absent) [e](absent.md)\n",
        encoding="utf-8",
    )
    assert find_broken_links(page) == [(page, "comment"), (page, "absent"), (page.with_name("absent.md"), "")]
