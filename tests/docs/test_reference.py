from scripts import reference


def test_the_generated_files_are_current():
    generated = reference.generate()
    files = [*reference.ROOT.glob("docs/reference/*"), *reference.ROOT.glob("schemas/*")]
    files.append(reference.ROOT / reference.result_types.PATH)
    stored = {file.relative_to(reference.ROOT).as_posix(): file.read_text(encoding="utf-8") for file in files}
    stale = sorted(
        path for path in generated.keys() | stored.keys() if generated.get(path) != stored.get(path)
    )
    assert stale == [], "Run: python run.py docs"
