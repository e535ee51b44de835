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


def test_links_in_the_docs_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_commands_in_the_docs_use_flags_that_exist():
    helps = {}
    for page in PAGES:
        text = page.read_text().replace("\\\n", " ")
        for command, rest in re.findall(
            r"(?:^ {4}|^|\$ |`|/)tunefleet (\w+)([^\n`|#]*)", text, re.M
        ):
            for flag in re.findall(r" (--[a-z][a-z-]*)", rest.split(" -- ")[0]):
                if command not in helps:
                    helps[command] = run(command, "--help").stdout
                assert flag in helps[command], f"{page.name}: {command} {flag}"


def test_the_committed_exports_are_clean():
    files = sorted(ROOT.glob("configs/tuned/*/*/*=*.json"))
    assert files
    done = run("lint", *files)
    assert f"{len(files)} files, 0 errors, 0 warnings" in done.stdout + done.stderr
