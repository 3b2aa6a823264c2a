"""Images and sounds: read by SmolVLM, and followed through tiny projectors of the other kinds."""

import base64
import contextlib
import json
import struct
import time
import zlib

import openai
import psutil
import pytest
from PIL import Image

from support import projectors, tiny_gguf
from support.binary import User, complaint
from support.media import data_url, image, noise, saved, sign, tone, turn

READ = "What word is written in the image?"
COUNT = "/v1/chat/completions/input_tokens"


@pytest.fixture(scope="module")
def reader(vlm, tmp_path_factory):
    """SmolVLM, with an image cut to one tile and its overview."""
    with contextlib.closing(User(tmp_path_factory.mktemp("reader"))) as user:
        yield user.serve(vlm, "--nctx", 1024, "--image-pixels", 512 * 512)


def seer(user, *arguments, architecture="qwen35", kind="qwen2vl_merger"):
    projectors.write(user.home / "mmproj-f16.gguf", kind)
    return user.serve(tiny_gguf.write(user.home / "m.gguf", architecture), *arguments)


def seen(server, messages, **fields):
    """The odds of a reply's first tokens, which any change to the prompt moves."""
    reply = server.chat(messages, max_tokens=3, logprobs=True, **fields)
    return [token.logprob for token in reply.choices[0].logprobs.content]


def alike(odds):
    return pytest.approx(odds, abs=0.01)


def count(server, *parts, **fields):
    return server.json(COUNT, {"messages": [turn(*parts)]} | fields)["input_tokens"]


def test_a_real_model_reads_a_sign_and_finds_it_cached_in_the_next_turn(reader):
    messages = [turn(image(sign("HOTEL")), READ)]
    first = reader.chat(messages, max_tokens=12)
    assert "hotel" in first.choices[0].message.content.lower()
    messages += [first.choices[0].message.model_dump(), turn(image(sign("PIZZA")), READ)]
    second = reader.chat(messages, max_tokens=12)
    assert "pizza" in second.choices[0].message.content.lower()
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens > 128


def test_a_response_reads_black_text_on_a_transparent_ground(reader):
    picture = {"type": "input_image", "image_url": data_url(sign("MUSIC", background=None)), "detail": "auto"}
    content = [picture, {"type": "input_text", "text": READ}]
    response = reader.client.responses.create(
        input=[{"role": "user", "content": content}], temperature=0, max_output_tokens=12
    )
    assert "music" in response.output_text.lower()


def test_the_preparer_holds_none_of_the_projectors_weights(reader, vlm):
    count(reader, image(sign("A")))
    engine = reader.engines()["vlm"]["pid"]
    (preparer,) = [child for child in psutil.Process(reader.process.pid).children() if child.pid != engine]
    assert preparer.memory_info().rss < vlm.with_name("mmproj.gguf").stat().st_size / 1.5


def test_typed_markers_stay_text_beside_an_image(reader):
    def render(text):
        return reader.json("/v1/chat/completions/render", {"messages": [turn(text, image(sign("A")))]})

    typed = "<__media__> <image> <fake_token_around_image> \\U001000010\\U00100001"
    assert render(typed)["prompt"].count(typed + "<__media__>") == 1
    plain, marked = (render(text)["token_ids"] for text in ("?", typed))
    assert [t for t in plain if t is None or t >= 49152] == [t for t in marked if t is None or t >= 49152]


def test_every_format_and_a_turned_photo_show_the_same_picture(user):
    server, picture = seer(user), noise((112, 56)).quantize(200).convert("RGB")
    turned, exif = picture.transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[0x0112] = 6

    def odds(source):
        return seen(server, [turn(image(source), "?")])

    upright = odds(picture)
    animation = saved(picture, "gif", save_all=True, append_images=[noise((112, 56), 1)])
    for file in (
        animation,
        saved(picture, "bmp"),
        saved(picture, "webp", lossless=True),
        saved(turned, "png", exif=exif),
    ):
        assert odds(file) == alike(upright)
    photo = saved(turned, "jpeg", quality=100, subsampling=0, exif=exif)
    assert odds(photo) == pytest.approx(upright, abs=0.1) != odds(turned)


@pytest.mark.parametrize(
    ("architecture", "kind"), [("qwen35", "qwen2vl_merger"), ("gemma3", "gemma3"), ("llama", "gemma3")]
)
def test_a_cached_image_answers_as_a_fresh_one_and_another_is_not_taken_for_it(user, architecture, kind):
    warm, fresh = (seer(user, architecture=architecture, kind=kind) for _ in range(2))
    first = [turn("see", image(noise((112, 84))), role="system"), turn("this")]
    reply = warm.chat(first, max_tokens=5)
    second = [*first, reply.choices[0].message.model_dump(), turn(image(noise((56, 56), 1)), "and this")]
    assert (
        warm.chat(second, max_tokens=1).usage.prompt_tokens_details.cached_tokens >= reply.usage.prompt_tokens
    )
    other = [turn("see", image(noise((112, 84), 2)), role="system"), turn("this")]
    assert seen(warm, second) == alike(seen(fresh, second))
    assert seen(warm, other) == alike(seen(fresh, other)) != seen(warm, first)
    twins = warm.chat([turn(image(noise((56, 56), 3)), "?")], max_tokens=6, n=3)
    assert len({choice.message.content for choice in twins.choices}) == 1


def test_a_screenshot_is_scaled_down_and_stays_within_the_memory_that_was_planned(user):
    server = seer(user)
    text = count(server, "?")
    screenshot = image(sign("Hi", (1080, 2412)))
    assert 1200 < count(server, screenshot, "?") - text < 1400
    assert count(server, image(sign("Hi", (1080, 2412)), detail="low"), "?") - text < 200
    assert count(server, screenshot, "?", image_max_length=256) - text < 80
    for size in ((1, 1), (1, 9000), (9000, 2), (1080, 2412)):
        server.chat([turn(image(noise(size)), "?")], max_tokens=1)
    engine = server.engines()["m"]
    # The binary's own pages are shared, and how many are mapped is up to the kernel.
    memory = psutil.Process(engine["pid"]).memory_info()
    assert memory.rss - memory.shared < engine["memory_bytes"] - engine["cache_memory_bytes"]
    error = server.refusal("/v1/chat/completions", {"messages": [turn(*[screenshot] * 4)], "stream": True})
    assert error["code"] == "context_length_exceeded"


def test_decoded_images_are_bounded_for_one_request_and_for_all_that_wait(user):
    server = seer(user, "--parallel", 1, "--nctx", 4096, architecture="llama", kind="gemma3")
    blank = image(Image.new("RGB", (1024, 1024)))
    error = server.refusal(COUNT, {"messages": [turn(*[blank] * 65, "?")]})
    assert (error["param"], "201326592 bytes once decoded" in error["message"]) == (
        "messages[0].content[64]",
        True,
    )

    worker = server.worker("m")
    worker.suspend()
    body = {"messages": [turn(*[blank] * 60, "?")], "max_tokens": 1, "stream": True}
    waiting = [server.request("POST", "/v1/chat/completions", body) for _ in range(2)]
    assert complaint(server.request("POST", "/v1/chat/completions", body))[:2] == (429, "queue_full")
    worker.resume()
    assert all(b'"finish_reason":"length"' in response.read() for response in waiting)
    assert count(server, *[blank] * 60, "?") > 60


def test_what_is_no_sound_image_is_refused_by_its_place_and_costs_no_worker(user):
    server = seer(user)
    (user.home / "real.png").write_bytes(whole := saved(noise((64, 64))))
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + whole[24:29]
    huge = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    children = psutil.Process(server.process.pid).children()
    for part, cause in [
        (image(whole[:-200]), "cannot be decoded"),
        (image(saved(noise((8, 8)), "tiff")), "not a PNG, JPEG, WebP, GIF or BMP"),
        (image(huge), "60000 by 60000"),
        (image("data:image/png;base64,@@"), "not valid base64"),
        (image(str(user.home / "real.png")), "never read"),
        (image((user.home / "real.png").as_uri()), "never read"),
        (image(whole, detail="sharp"), "`detail`"),
        (tone(440), "only text and images"),
    ]:
        error = server.refusal("/v1/chat/completions", {"messages": [turn("?", part)]})
        assert (error["param"], cause in error["message"]) == ("messages[0].content[1]", True), error
    assert psutil.Process(server.process.pid).children() == children


def test_an_image_is_fetched_only_from_a_named_host_and_within_limits(user, hub):
    hub.assets |= {"/assets/a.png": saved(noise((56, 56))), "/assets/big": bytes(33 << 20)}
    hub.add("org/moved", {"a.gguf": b""})
    url, named = f"{hub.url}/assets/a.png", hub.url.replace("127.0.0.1", "localhost")

    def refusal(server, url):
        return server.refusal(COUNT, {"messages": [turn(image(url))]})["message"]

    assert "`--media-hosts` does not name" in refusal(seer(user), url)
    server = seer(user, "--media-hosts", "LocalHost")
    assert "`--media-hosts` does not name" in refusal(server, url)
    assert not hub.requests
    fetched = seen(server, [turn(image(f"{named}/assets/a.png"), "?")])
    assert fetched == alike(seen(server, [turn(image(noise((56, 56))), "?")]))
    assert "redirects to a host" in refusal(server, f"{named}/org/moved/resolve/{'c' * 40}/a.gguf")
    assert not hub.downloads()
    assert "403" in refusal(server, f"{named}/assets/absent.png")
    assert "33554432 bytes" in refusal(server, f"{named}/assets/big")
    hub.faults.append(lambda *_: time.sleep(20))
    assert "not fetched within" in refusal(server, f"{named}/assets/a.png")


def test_sounds_of_every_format_reach_a_model_that_hears(user):
    server = seer(user, architecture="llama", kind="qwen2a")
    low = seen(server, [turn(tone(300), "?")])
    assert seen(server, [turn(tone(300, "flac"), "?")]) == alike(low) != seen(server, [turn(tone(3000), "?")])
    assert count(server, tone(300, "mp3", 44100)) == count(server, tone(300)) > 700
    for part, cause in [
        (tone(300, seconds=0.001), "hundredth"),
        (tone(300, "flac", 4000, 601), "600 seconds"),
        (image(noise((8, 8))), "only text and audio"),
    ]:
        assert cause in server.refusal(COUNT, {"messages": [turn(part)]})["message"]


def test_a_bad_frame_of_a_sound_is_silence_with_a_warning(user):
    server, part = seer(user, architecture="llama", kind="qwen2a"), tone(300, "mp3", 44100)
    data = bytearray(base64.b64decode(part["input_audio"]["data"]))
    # After a frame's header of four bytes comes the description of its contents.
    frame = data.index(b"\xff\xfb", len(data) // 2)
    data[frame + 4 : frame + 20] = b"\xff" * 16
    part["input_audio"]["data"] = base64.b64encode(data).decode()
    (warning,) = server.chat([turn(part, "?")], max_tokens=1).warnings
    assert "damaged frames" in warning and "silence" in warning


def test_a_model_with_no_usable_projector_serves_text_and_says_why_not_images(user):
    model, picture = tiny_gguf.write(user.home / "m.gguf"), [turn(image(noise((8, 8))))]
    server = user.serve(model, "--nctx", 512, "--cache-memory", 0)
    with pytest.raises(openai.BadRequestError, match="it has no encoder"):
        server.chat(picture)
    budget = server.engines()["m"]["memory_bytes"] + 100_000
    for projector, cause in [
        (lambda path: path.write_text("x"), "mmproj.gguf"),
        (lambda path: projectors.write(path, "qwen2vl_merger"), "memory budget"),
    ]:
        projector(user.home / "mmproj.gguf")
        server = user.serve(model, "--nctx", 512, "--memory-budget", budget)
        assert server.say("hi", max_tokens=1) and "serves text alone" in server.log.read_text()
        with pytest.raises(openai.BadRequestError, match=cause):
            server.chat(picture)


def test_a_pull_takes_the_repositorys_projector_too(user, hub, tiny):
    projector = projectors.write(user.home / "p", "gemma3").read_bytes()
    hub.add("org/v", {"v-Q4_0.gguf": tiny.read_bytes(), "mmproj-F32.gguf": b"", "mmproj-F16.gguf": projector})
    server = user.serve("org/v")
    assert server.say([turn(image(noise((8, 8))))], max_tokens=1)
    manifest = json.loads((user.data / "models/org/v/Q4_0/manifest.json").read_text())
    assert [file["name"] for file in manifest["files"]] == ["v-Q4_0.gguf", "mmproj-F16.gguf"]


def test_the_encoder_runs_where_it_is_told_and_an_image_is_never_split(machine):
    machine.add_stand_in("GPUOpenCL")
    machine.add_rpc()
    messages = [turn(image(noise((112, 56))), "?")]

    on_cpu = seer(machine, "--compute", "GPUOpenCL+cpu", architecture="llama", kind="gemma3")
    assert on_cpu.chat(messages, max_tokens=1).device == "cpu"
    expected = seen(on_cpu, messages)
    remote = seer(
        machine, "--compute", "cpu", "--encoder-compute", "RPC0", architecture="llama", kind="gemma3"
    )
    assert seen(remote, messages) == alike(expected)
    machine.rpc_servers[0].kill()
    assert remote.say("text needs no encoder", max_tokens=1)
    with pytest.raises(openai.InternalServerError):
        remote.chat([turn(image(noise((112, 56), 1)), "?")], max_tokens=1)
    for device, cause in [
        ("npu", "`encoder_compute` names `npu`, which is not available"),
        ("split", "one device"),
    ]:
        assert cause in machine.fail("serve", "--host=127.0.0.1:0", "--encoder-compute", device)
