"""With default settings, nothing that the server leaves on disk gives away what was said."""

import json
import struct
import zlib
from pathlib import Path

from support import prefixes, tiny_gguf

SECRET = "thesafeisbehindtheclock"
TOKENS = [tiny_gguf.TOKENS.index(letter) for letter in SECRET]
# The secret as text, and its tokens in the ways that a program would write them.
SPELLINGS = [
    SECRET.encode(),
    struct.pack(f"<{len(TOKENS)}i", *TOKENS),
    b"".join(prefixes.number(2 * token) for token in TOKENS),
    ",".join(map(str, TOKENS)).encode(),
]
SCOPE = prefixes.scope(key=b"", salt=b"")


def files_with_the_secret(user):
    files = [path for path in user.home.rglob("*") if path.is_file()]
    return [path for path in files if any(spelling in path.read_bytes() for spelling in SPELLINGS)]


def complete(server, tokens, **fields):
    """The tokens that were cached, and the reply, for a request with no key."""
    body = {"prompt": tokens, "temperature": 0, "max_tokens": 4} | fields
    reply = json.load(server.request("POST", "/v1/completions", body, headers={}))
    return reply["timings"]["cache_n"], reply["choices"][0]["text"]


def save(user, model, tokens):
    """Has a server keep a prefix with these tokens, and gives its file."""
    server = user.serve(model)
    for last in TOKENS[:2]:
        complete(server, [*tokens, last], max_tokens=1)
    server.stop()
    (file,) = user.data.glob("prefixes/*.kv")
    return file


def test_no_file_or_log_has_the_text_or_the_tokens_of_any_request(user):
    (user.home / "tmp").mkdir()
    model = tiny_gguf.write_family(user.home / "m.gguf", "qwen3")
    server = user.serve(model, env={"TMPDIR": str(user.home / "tmp")})
    said = [{"role": "user", "content": SECRET * 9}]
    call = {"id": SECRET, "type": "function", "function": {"name": SECRET, "arguments": SECRET}}
    parameters = {"properties": {SECRET: {"$ref": SECRET}, "b": {"pattern": f"({SECRET}"}}}
    for fields in [
        {},
        {"stream": True, "prediction": {"type": "content", "content": SECRET}},
        {"messages": [*said, {"role": "assistant", "tool_calls": [call]}, *said]},
        {"tools": [{"type": "function", "function": {"name": SECRET, "parameters": parameters}}]},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "v", "schema": parameters}}},
        {"grammar": f'root ::= "{SECRET}" ({SECRET}'},
        {"grammar": f'root ::= "{SECRET}" a\na ::= a', "max_tokens": 99, "reasoning_effort": "none"},
    ]:
        server.request("POST", "/v1/chat/completions", {"messages": said, "max_tokens": 4} | fields).read()
    server.json("/bench", {"prompt": SECRET, "n_gen": 2, "warmup": 0, "repetitions": 1})
    server.stop()
    assert list(user.data.glob("prefixes/*.kv")) and list(user.data.glob("bench/*"))
    assert files_with_the_secret(user) == []


def test_a_saved_prefix_opens_only_as_far_as_its_tokens_are_known(user, tiny):
    tokens = TOKENS * 9
    file = save(user, tiny, tokens)
    assert files_with_the_secret(user) == []
    # Keys and values of a repeated text compress. What is encrypted does not.
    assert len(zlib.compress(file.read_bytes())) > 0.999 * file.stat().st_size

    ends = [end for end, _ in prefixes.open_segments(file, SCOPE, [*tokens, TOKENS[0]])]
    assert len(ends) >= 3
    parted = [*tokens[: ends[1] + 5], *[TOKENS[3]] * 99]
    assert [end for end, _ in prefixes.open_segments(file, SCOPE, parted)] == ends[:2]
    server = user.serve(tiny)
    assert complete(server, parted) == (ends[1], complete(server, parted, cache_salt="afresh")[1])


def test_a_prefix_of_format_1_is_encrypted_at_the_next_start_and_still_saves_its_prefill(user, tiny):
    tokens = TOKENS * 2
    file = save(user, tiny, tokens)
    known = max(
        ([*tokens, last] for last in TOKENS[:2]), key=lambda t: any(prefixes.open_segments(file, SCOPE, t))
    )
    ((_, state),) = prefixes.open_segments(file, SCOPE, known)
    of_another_model = file.with_name("other-model-1.kv")
    for path in (file, of_another_model):
        prefixes.write_format_1(path, SCOPE, known, state)
    assert len(files_with_the_secret(user)) == 2

    server = user.serve(tiny)
    assert files_with_the_secret(user) == []
    assert list(prefixes.open_segments(of_another_model, SCOPE, known)) == [(len(known), state)]
    prompt = [*known, *TOKENS]
    assert complete(server, prompt) == (len(known), complete(server, prompt, cache_salt="afresh")[1])


def test_a_workers_memory_is_kept_out_of_core_dumps(user, tiny):
    server = user.serve(tiny)
    assert int(Path(f"/proc/{server.worker('tiny').pid}/coredump_filter").read_text(), 16) == 0
