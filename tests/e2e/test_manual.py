"""Every example in the manual works, and every link leads somewhere.

A block of `sh` or `python` is run, in the page's order and in a home of the page's own. `snapserve serve`
goes to the background, in place of the page's last server. A page that calls a server without starting one
gets granite. A block of `toml` must be accepted as settings, and later blocks find it in `snapserve.toml`.

The next block of `json` or `text` under the same heading is the reply. Each key of the JSON must be in the
real reply, with the same type. Each line of the text must be in the real output, where a number stands for
any number and `…` for any text. A block must succeed, unless its reply shows an error.

Any other block has one of these comments before it:

    <!-- from: FILE -->              it is a part of that file, which another test runs
    <!-- tested by: FILE[::TEST] --> that test runs it, or its equivalent
    <!-- needs: WHAT -->             it cannot run in a test, so only its syntax and flags are checked
    <!-- illustration -->            it is a diagram or a layout
    <!-- varies -->                  it is a reply in a model's own words, so any output will do
"""

import contextlib
import os
import shutil

import pytest

from support import adapters, checkpoints, manual_syntax, media, needs
from support.manual import Page
from support.manual_reader import Reader

PAGES = [needs.ROOT / "README.md", needs.ROOT / "CONTRIBUTING.md", *sorted(needs.ROOT.glob("docs/**/*.md"))]
# The fixtures that have imported these models already.
IMPORTED = {checkpoints.GRANITE: "granite", checkpoints.SMOL: "smol", checkpoints.VLM: "vlm"}


def furnish(reader, code, request):
    """Gives the reader the models that the code names, and the files that a page supposes them to have."""
    for repository in checkpoints.REVISIONS:
        if repository in code or repository == checkpoints.GRANITE:
            checkpoints.real(repository)
            if repository in IMPORTED:
                store = request.getfixturevalue(IMPORTED[repository]).parent / "data/models"
                shutil.copytree(store, reader.data / "models", copy_function=os.link, dirs_exist_ok=True)
    if "sign.png" in code:
        media.sign("STOP").save(reader.home / "sign.png")
    if "my-model.gguf" in code:
        os.link(request.getfixturevalue("smol").resolve(), reader.home / "my-model.gguf")
    if "my-adapter" in code:
        adapters.peft(reader.home / "my-adapter", checkpoints.real(checkpoints.GRANITE), lora_alpha=1)


def faults(path, home, request):
    page = Page(path)
    found = [*page.broken_links(), *page.unaccounted_blocks(), *manual_syntax.faults(page)]
    if blocks := [block for block in page.blocks if block.is_run]:
        with contextlib.closing(Reader(home)) as reader:
            furnish(reader, "".join(block.code for block in blocks), request)
            found += [(block.line, fault) for block in blocks if (fault := reader.follow(block))]
    return [f"{path.name}:{line}: {fault}" for line, fault in sorted(found)]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(needs.ROOT)))
def test_a_page_can_be_followed(path, tmp_path, request):
    if found := faults(path, tmp_path, request):
        pytest.fail("\n".join(found), pytrace=False)


def test_the_changelogs_links_lead_somewhere():
    broken = [fault for _, fault in Page(needs.ROOT / "CHANGELOG.md").broken_links()]
    assert not broken, "\n".join(broken)


def fenced(language, code, mark=None):
    return (f"<!-- {mark} -->\n" if mark else "") + f"```{language}\n{code}\n```\n"


EMPTY_SERVER = "snapserve serve\ncurl http://127.0.0.1:18181"
BAD_PAGES = {
    "leads to no file": "[a](absent.md)",
    "leads to no heading": "# Here\n[a](#here) [b](#there)",
    "neither run": fenced("kotlin", "val a = 1"),
    "no part of": fenced("rust", "fn absent() {}", "from: examples/embed.rs"),
    "has no test_absent": fenced("sh", "true", "tested by: tests/e2e/test_chat.py::test_absent"),
    "is not sh": fenced("sh", "if true", "needs: a phone"),
    "`snapserve pull` has no --nctx": fenced("sh", "snapserve pull a/b --nctx 1", "needs: a hub"),
    "has no command `fetch`": "`snapserve fetch a/b`",
    "has --context": "`--context 4096`",
    "ended with status 22": fenced("sh", f"{EMPTY_SERVER}/absent"),
    "NameError": fenced("python", "a = 1") + fenced("python", "print(a, b)"),
    "no_such_key": fenced("toml", "no_such_key = 1"),
    "reply has no `models`": fenced("sh", f"{EMPTY_SERVER}/v1/engines") + fenced("json", '{"models": []}'),
    "shown as a str": fenced("sh", "echo '[1]'") + fenced("json", '["1"]'),
    "lacks the line `3 pears`": fenced("sh", "echo 12 apples") + fenced("text", "3 app…\n3 pears"),
}


@pytest.mark.parametrize("complaint", BAD_PAGES)
def test_a_bad_page_is_found_out(complaint, tmp_path, request):
    (tmp_path / "bad.md").write_text(BAD_PAGES[complaint])
    (fault,) = faults(tmp_path / "bad.md", tmp_path, request)
    assert complaint in fault
