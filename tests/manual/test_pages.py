import re
import subprocess

import pytest
from harness import BUILD, ROOT, run

COMMAND = re.compile(r"(?:^ {4}|^|\$ |`|/)tunefleet (\w+)([^\n`|#]*)", re.MULTILINE)
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[ct]*/*/README.md")]


def test_the_reference_is_current():
    generated = subprocess.check_output([BUILD / "tunefleet-manual", "markdown"], text=True)
    assert generated == (ROOT / "docs" / "reference.md").read_text(), "run `make reference`"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("tu", ["tune"]), ("tune --bud", ["--budget"]), ("tune --search r", ["random"])],
)
def test_bash_completes(typed, offered):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tunefleet
                echo "${COMPREPLY[@]}" """
    completion = BUILD / "generated" / "tunefleet.bash"
    command = ["bash", "-c", script, completion, "tunefleet", *typed.split()]
    assert subprocess.check_output(command, text=True).split() == offered


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_commands_in_the_docs_use_flags_that_exist():
    helps = {}
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for command, rest in COMMAND.findall(text):
            for flag in re.findall(r" (--[a-z][a-z-]*)", rest.split(" -- ")[0]):
                if command not in helps:
                    helps[command] = run(command, "--help").stdout
                assert flag in helps[command], f"{page.name}: {command} {flag}"


def test_the_committed_exports_are_clean():
    files = sorted(ROOT.glob("configs/tuned/*/*/*=*.json"))
    assert files
    done = run("lint", *files)
    assert f"{len(files)} files, 0 errors, 0 warnings" in done.stdout + done.stderr
