"""Schemathesis, on the server's own OpenAPI document."""

import os
import subprocess

from support import tiny_gguf

# Most generated requests would otherwise end at the look-up of their model. Like OpenAI's, the spec describes
# an event's data and not the event, so streams are left to the tests with the SDK's strict types.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and isinstance(case.body.get("model"), str):
        case.body["model"] = "m"
    if isinstance(case.body, dict) and case.path == "/bench":
        case.body |= {"warmup": 0, "repetitions": 1}

@schemathesis.hook
def filter_failure(context, failure, case, response):
    return "text/event-stream" not in response.headers.get("content-type", [])
"""


def test_no_generated_request_gets_a_server_error_or_a_reply_outside_the_spec(user):
    server = user.serve(tiny_gguf.write_family(user.home / "m.gguf", "qwen3"), "--nctx", 256, "--threads", 1)
    (user.home / "hooks.py").write_text(HOOKS)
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
    ran = subprocess.run(command, cwd=user.home, env=user.env | {"SCHEMATHESIS_HOOKS": "hooks"})
    assert ran.returncode == 0
    assert server.metric("engine_failures_total") == 0 < server.metric("generation_tokens_total")
