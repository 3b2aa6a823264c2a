"""The web page's benchmarks."""

import pytest

from support.page import button, expect, give_key

pytest_plugins = ["support.browser"]


def assert_drawn_to_scale(page, reports):
    for panel, rate in zip(page.locator("#chart .panel").all(), ["prefill_tps", "decode_tps"], strict=True):
        widths = sorted(bar.bounding_box()["width"] for bar in panel.locator(".bar").all())
        whole = panel.locator(".track").first.bounding_box()["width"]
        most = max(report["agg"][rate]["max"] for report in reports)
        medians = sorted(report["agg"][rate]["median"] for report in reports)
        assert widths == pytest.approx([whole * median / most for median in medians], abs=2)


def test_two_devices_are_compared_in_one_chart_also_after_a_reload(machine, tiny, visit):
    machine.add_rpc()
    server = machine.serve(tiny)
    page = visit(server, "#/benchmarks")
    button(page, "Run").click()
    expect(page.locator("#progress")).to_contain_text("prefill is fastest on")
    reports = server.json("/bench")["reports"]
    assert [report["device"] for report in reports] == ["gpu", "cpu"]
    assert_drawn_to_scale(page, reports)
    page.reload()
    expect(page.locator("#chart .panel").first.get_by_role("listitem")).to_contain_text(["cpu", "gpu"])
    assert_drawn_to_scale(page, reports)


def test_stored_reports_come_back_and_any_of_them_can_be_compared(user, tiny, visit):
    user.run("bench", "-m", tiny, "-p", 32, "-n", 8, "-r", 2)
    server = user.serve(tiny)
    page = visit(server, "#/benchmarks")
    rows, chart = page.locator("#reports li"), page.get_by_role("figure")
    expect(rows).to_contain_text(["32 tokens in, 8 out"])
    button(page, "Run").click()
    expect(page.locator("#progress")).to_have_text("Measured tiny.")
    reports = server.json("/bench")["reports"]

    (user.data / "bench/damaged.json").write_text("{")
    page.reload()
    expect(rows).to_contain_text(["256 tokens in, 64 out", "32 tokens in, 8 out"])
    expect(page.locator("#report-notes")).to_contain_text("damaged.json")
    expect(chart).to_contain_text("tiny · 256 tokens in, 64 out")
    assert_drawn_to_scale(page, reports[:1])
    rows.last.get_by_role("checkbox").check()
    expect(chart).to_contain_text("do not compare fairly")
    assert_drawn_to_scale(page, reports)


def test_a_benchmark_says_why_it_cannot_run_and_can_be_cancelled(user, smol, visit):
    server = user.serve(smol, "--nctx", 1024, "--admin-key", "boss")
    page = visit(server, "#/benchmarks")
    complaint = page.locator("#bench-notes").get_by_role("alert")
    page.get_by_label("Prompt tokens").fill("5000")
    button(page, "Run").click()
    expect(complaint).to_contain_text("This needs an admin's key")
    give_key(page, "boss")
    button(page, "Run").click()
    expect(complaint).to_have_text(
        "cpu: The prompt and the reply together do not fit the 1,024 tokens of smol."
    )

    page.get_by_label("Prompt tokens").fill("64")
    page.get_by_label("Runs").fill("100")
    button(page, "Run").click()
    expect(page.locator("#progress")).to_contain_text("of 101")
    button(page, "Cancel").click()
    expect(page.locator("#progress")).to_have_text("Cancelled.")
    assert server.say("Hi.", max_tokens=1) and server.json("/bench")["reports"] == []
