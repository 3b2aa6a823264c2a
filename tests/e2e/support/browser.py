"""The fixtures that open the web page in Chromium. A test file names this module in `pytest_plugins`."""

import contextlib
import shutil

import pytest

from support import needs, tiny_gguf
from support.binary import User
from support.page import expect

# Chromium takes this name for another machine's, so over HTTP its page is not a secure context.
REMOTE_NAME = "server.internal"
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => {
    throw new Error(`the policy blocked ${event.violatedDirective} ${event.blockedURI}`);
})"""


@pytest.fixture(scope="module")
def browser():
    needs.provide("chromium")
    from playwright import sync_api

    sync_api.expect.set_options(timeout=120_000)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not installed"
    flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
    flags.append(f"--host-resolver-rules=MAP {REMOTE_NAME} 127.0.0.1")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a server's page in a new profile. It must raise no error, and ask nothing of any other host."""
    faults = []

    def visit(server, place="", status="ready", is_remote=False, script=None, **options):
        host = server.host.replace("127.0.0.1", REMOTE_NAME) if is_remote else server.host
        home = f"http://{host}/"
        own = (home, f"blob:{home}", "data:")
        context = browser.new_context(**options)
        context.set_default_timeout(120_000)
        context.add_init_script(REPORT_VIOLATIONS)
        if script:
            context.add_init_script(script)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page = context.new_page()
        page.goto(home + place)
        if status:
            expect(page.locator("#status")).to_have_text(status)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def parrot(tmp_path_factory):
    """A server of a tiny model, which a grammar can make say anything at once. A module's tests share it."""
    home = tmp_path_factory.mktemp("parrot")
    with contextlib.closing(User(home)) as user:
        yield user.serve(tiny_gguf.write(home / "tiny.gguf", metadata={"general.sampling.temp": 0.35}))


@pytest.fixture(scope="module")
def talker(smol, tmp_path_factory):
    """A server of SmolLM2 with room for a long reply, likewise. One thread leaves the browser a core."""
    with contextlib.closing(User(tmp_path_factory.mktemp("talker"))) as user:
        yield user.serve(smol, "--threads", 1)
