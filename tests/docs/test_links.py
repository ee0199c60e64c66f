import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_in_the_docs_leads_somewhere():
    broken = [
        (page.name, file.name, anchor)
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_both_readmes_lead_to_every_page():
    for start in ROOT.glob("README*.md"):
        assert {page.name for page in set(PAGES) - {start} - {file for file, _ in links(start)}} == set()


def test_the_files_and_functions_that_the_architecture_names_exist():
    source = ROOT / "src" / "hardware_mcp"
    names = re.findall(r"`([^`]+)`", prose(ROOT / "docs" / "architecture.md"))
    paths = [name for name in names if re.fullmatch(r"(?!src)\w+/[\w/]*(\.py)?", name)]
    assert len(paths) > 30
    assert [path for path in paths if not (source / path).exists()] == []
    code = [file.read_text(encoding="utf-8") for file in source.rglob("*.py")]
    for owner, method in (name.split(".") for name in names if re.fullmatch(r"[A-Z]\w+\.[a-z_]+", name)):
        assert any(re.search(rf"(?s)class {owner}\b.*def {method}\(", text) for text in code), method
