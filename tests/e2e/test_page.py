"""The web page, in Chromium."""

import shutil

import pytest

from support import media, needs
from support.binary import eventually

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def expect(subject):
    """Playwright's own, which is not installed yet when this file is imported."""
    from playwright import sync_api

    return sync_api.expect(subject)


@pytest.fixture(scope="module")
def browser():
    needs.provide("chromium")
    from playwright import sync_api

    sync_api.expect.set_options(timeout=120_000)
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not installed"
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, and ask nothing of any other host."""
    faults = []

    def visit(server, **options):
        page, home = browser.new_page(**options), f"http://{server.host}/"
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda request: request.url.startswith((home, "data:")) or faults.append(request.url)
        )
        page.goto(home)
        expect(page.locator("#status")).to_have_text("ready")
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    return page.locator(".assistant").last


def greedy(page, **fields):
    """Adds to what the page sends, so that a test knows the reply."""

    def amend(route):
        route.continue_(post_data=route.request.post_data_json | {"temperature": 0} | fields)

    page.route("**/v1/chat/completions", amend)


def test_a_chat_remembers_its_turns_and_shows_each_replys_device_and_speed(server, visit):
    page = visit(server)
    greedy(page, max_tokens=24)
    reply = say(page, "What is the capital of France?")
    expect(reply.locator(".facts")).to_contain_text("cpufirst token")
    expect(reply).to_contain_text("Paris")
    with page.expect_request("**/v1/chat/completions") as sent:
        expect(say(page, "And of Italy?").locator(".facts")).to_contain_text("tok/s")
    assert [message["role"] for message in sent.value.post_data_json["messages"]] == [
        "user",
        "assistant",
        "user",
    ]
    page.get_by_role("button", name="New chat").click()
    expect(page.locator("article")).to_have_count(0)


def test_markup_from_the_user_and_from_the_model_stays_text(server, visit):
    page = visit(server)
    greedy(page, grammar=f'root ::= "{MARKUP}"')
    expect(say(page, MARKUP).locator(".facts")).to_be_visible()
    expect(page.locator("article > .text")).to_have_text([MARKUP, MARKUP])
    expect(page.locator("article img, article b")).to_have_count(0)


def test_a_reply_streams_shows_among_the_engines_and_can_be_stopped(user, smol, visit):
    server = user.serve(smol)
    page = visit(server)
    greedy(page, ignore_eos=True)
    reply = say(page, "Tell me a story.")
    expect(reply.locator("> .text")).not_to_be_empty()
    expect(page.locator("#engines li")).to_contain_text("smolcpuready1 running")
    page.get_by_role("button", name="Stop").click()
    expect(reply).to_contain_text("Stopped.")
    eventually(lambda: server.load() == (0, 0))
    server.stop()
    expect(page.locator("#status")).to_have_text("offline")


def test_an_image_is_read_and_one_that_is_refused_goes_back_to_its_writer(user, vlm, tiny, visit):
    page = visit(user.serve(tiny, vlm, "--nctx", 1024))
    greedy(page, max_tokens=16)
    page.locator("#files").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": media.saved(media.sign("HELLO"))}
    )
    expect(page.locator("#attached img")).to_be_visible()
    expect(say(page, "What does the sign say?").locator(".error")).to_contain_text("no encoder")
    page.get_by_label("Model").select_option("vlm")
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".assistant").last).to_contain_text("hello", ignore_case=True)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_a_benchmark_across_devices_is_drawn_to_scale_in_either_scheme_and_width(
    machine, tiny, visit, scheme, width
):
    machine.add_rpc()
    server = machine.serve(tiny)
    page = visit(server, color_scheme=scheme, viewport={"width": width, "height": 800})
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#progress")).to_contain_text("prefill is fastest on")
    reports = server.json("/bench")["reports"][::-1]
    assert [report["device"] for report in reports] == ["cpu", "gpu"]
    for chart, rate in zip(page.locator("figure").all(), ["prefill_tps", "decode_tps"], strict=True):
        cpu, gpu = (bar.bounding_box()["width"] for bar in chart.locator(".bar").all())
        assert cpu / gpu == pytest.approx(
            reports[0]["agg"][rate]["median"] / reports[1]["agg"][rate]["median"], rel=0.05
        )
    assert page.evaluate("document.documentElement.scrollWidth") == width
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")


def test_the_page_asks_for_a_key_and_another_origins_page_is_shut_out(user, tiny, server, browser):
    locked = user.serve(tiny, "--api-key", "secret")
    page = browser.new_page()
    page.goto(f"http://{locked.host}/")
    expect(page.locator("#status")).to_have_text("locked")
    page.get_by_label("API key").fill("secret")
    expect(page.locator("#status")).to_have_text("ready")
    greedy(page, max_tokens=3)
    expect(say(page, "hi")).to_contain_text("cpu")

    welcoming = user.serve(tiny, "--api-key", "secret", "--origins", f"http://{server.host}")
    page.goto(f"http://{server.host}/health")
    ask = (
        "url => fetch(url, {headers: {authorization: 'Bearer secret'}}).then(r => r.status, () => 'blocked')"
    )
    answers = [page.evaluate(ask, f"http://{each.host}/v1/models") for each in (welcoming, locked)]
    assert answers == [200, "blocked"]
    page.context.close()
