"""Schemathesis, on the server's own OpenAPI document."""

import os
import subprocess

from support import needs, tiny_gguf

HOOKS = needs.ROOT / "tests/e2e/support/schemathesis_hooks.py"


def test_no_generated_request_gets_a_server_error_or_a_reply_outside_the_spec(user):
    needs.provide("schemathesis")
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3"), "--nctx", 256, "--threads", 1)
    # By default it leaves a stream after its first few events.
    (user.home / "schemathesis.toml").write_text("max-stream-events = 10000")
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    command = ["schemathesis", "run", f"http://{server.host}/openapi.json", "--checks", checks, "--seed", "0"]
    command += [
        "--max-examples",
        os.environ.get("SNAPSERVE_TEST_EXAMPLES", "25"),
        "--phases",
        "examples,coverage,fuzzing",
        "--generation-database",
        "none",
    ]
    command += ["--suppress-health-check", "all", "--request-timeout", "120"]
    # A generated name must not be asked of a real hub.
    command += ["--exclude-path-regex", "/pull$"]
    ran = subprocess.run(command, cwd=user.home, env=user.env | {"SCHEMATHESIS_HOOKS": str(HOOKS)})
    assert ran.returncode == 0
    streamed = set((user.home / "streams").read_text().split())
    assert streamed >= {"/v1/chat/completions", "/v1/completions", "/v1/responses"}
    assert server.metric("engine_failures_total") == 0 < server.metric("generation_tokens_total")
