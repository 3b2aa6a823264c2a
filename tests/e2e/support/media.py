"""Pictures and sounds, as the parts of a message."""

import base64
import io

import numpy as np
import soundfile
from PIL import Image, ImageDraw, ImageFont


def sign(word, size=(512, 256), background="white"):
    picture = Image.new("RGBA" if background is None else "RGB", size, background)
    middle = (size[0] / 2, size[1] / 2)
    ImageDraw.Draw(picture).text(middle, word, "black", ImageFont.load_default(size[0] / 5), anchor="mm")
    return picture


def noise(size, seed=0):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def saved(picture, kind="png", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def data_url(data):
    return (
        "data:image/png;base64," + base64.b64encode(data if isinstance(data, bytes) else saved(data)).decode()
    )


def image(source, **fields):
    """From a URL, a file's bytes or a picture."""
    url = source if isinstance(source, str) else data_url(source)
    return {"type": "image_url", "image_url": {"url": url} | fields}


def tone(pitch, kind="wav", rate=16000, seconds=1):
    file = io.BytesIO()
    soundfile.write(
        file, np.sin(np.arange(int(rate * seconds)) * 2 * np.pi * pitch / rate) / 2, rate, format=kind
    )
    return {
        "type": "input_audio",
        "input_audio": {"data": base64.b64encode(file.getvalue()).decode(), "format": kind},
    }


def turn(*parts, role="user"):
    return {
        "role": role,
        "content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts],
    }
