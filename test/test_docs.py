"""The IR that the docs quote is what the tools print, and their links lead somewhere.

A comment ahead of a page's `mlir` block says how the block is checked:

    <!-- file: NAME -->         the block is a whole file, for this page's commands
    <!-- excerpt: COMMAND -->   the block's lines appear, in order, in the command's output

In an excerpt, `...` stands for any text, and the numbers of SSA values are ignored. For each step
of a page's `schedule.mlir` there is also an `until-STEP.mlir`, which stops after that step.
"""

import re
import shlex

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED_BLOCK = re.compile(r"^<!-- (file|excerpt): ([^\n]+) -->\n```mlir\n(.*?)^```", re.M | re.S)
STEP = re.compile(r"^.*transform\.gemm\.(\w+).*\n", re.M)


def find_blocks(page, kind):
    blocks = MARKED_BLOCK.findall(page.read_text())
    return [(argument, body) for found, argument, body in blocks if found == kind]


def write_files(page, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    files = dict(find_blocks(page, "file"))
    for name, body in files.items():
        (folder / name).write_text(body)
    schedule = files.get("schedule.mlir", "")
    for step in STEP.finditer(schedule):
        shortened = schedule[: step.end()] + STEP.sub("", schedule[step.end() :])
        (folder / f"until-{step[1]}.mlir").write_text(shortened)


def normalize(line):
    return re.sub(r"%(\d+|([a-z]+)_\d+)\b", r"%\2", line.strip())


def find_missing_line(excerpt, output):
    """The first line of `excerpt` that `output` lacks after the lines before it, or None."""
    remaining = map(normalize, output.splitlines())
    for line in excerpt.splitlines():
        if line.strip() in ("", "..."):
            continue
        pattern = re.compile(".*".join(map(re.escape, normalize(line).split("..."))))
        if not any(map(pattern.fullmatch, remaining)):
            return line
    return None


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def find_anchors(page):
    """The anchors that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    ("page", "command", "excerpt"),
    [
        pytest.param(page, command, excerpt, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (command, excerpt) in enumerate(find_blocks(page, "excerpt"))
    ],
)
def test_excerpt_is_current(tools, tmp_path, page, command, excerpt):
    write_files(page, tmp_path)
    output = tools.call(*shlex.split(command), cwd=tmp_path).stdout
    missing = find_missing_line(excerpt, output)
    assert missing is None, f"`{command}` no longer prints this line in its place:\n{missing}"


def test_stale_excerpts_are_noticed():
    output = "%7 = load %map_1 : f16\nstore %7\n"
    assert find_missing_line("%3 = load %map : ...\n...\nstore %3", output) is None
    assert find_missing_line("%7 = load %map_1 : f32", output) == "%7 = load %map_1 : f32"
    assert find_missing_line("store %7\n%7 = load ...", output) == "%7 = load ..."


def test_walkthrough_is_checked_and_correct(tools, tmp_path):
    page = ROOT / "docs/architecture.md"
    text = page.read_text()
    assert len(MARKED_BLOCK.findall(text)) == text.count("```mlir")
    write_files(page, tmp_path)
    flags = ["--schedule=schedule.mlir", "--device=sim", "--check"]
    tools.call("gemm-run", "matmul.mlir", *flags, cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_quoted_paths_exist(page):
    folders = "bench|cmake|examples|include/gemm|lib|python|scripts|test|tools"
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)`", read_prose(page))
    assert not [path for path in paths if not (ROOT / path).exists()]
