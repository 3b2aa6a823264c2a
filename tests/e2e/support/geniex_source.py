"""The source of Qualcomm's `geniex` package. It is only read: to install it would download their SDK."""

import ast
import functools
import hashlib
import html
import os
import re
import tarfile
import urllib.request
from urllib.parse import urljoin

from support import needs

NAME = "geniex-0.9.3"
SHA256 = "62a9cdd0edbea93e75788843c664fc3a8f670c73ea52c37a51b08d578d9248af"
ARCHIVE = needs.CACHE / f"{NAME}.tar.gz"
INDEX = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/geniex/"


def download():
    with urllib.request.urlopen(INDEX) as page:
        link = re.search(rf'href="([^"]*{re.escape(ARCHIVE.name)}[^"]*)"', page.read().decode())[1]
    with urllib.request.urlopen(urljoin(INDEX, html.unescape(link))) as file:
        data = file.read()
    assert hashlib.sha256(data).hexdigest() == SHA256
    partial = ARCHIVE.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(ARCHIVE)


@functools.cache
def text(path):
    if not ARCHIVE.exists():
        download()
    with tarfile.open(ARCHIVE) as archive:
        return archive.extractfile(f"{NAME}/{path}").read().decode()


def statements(module):
    return ast.parse(text(f"geniex/{module}.py")).body


def exports(module):
    """The names in its `__all__`."""
    (names,) = [
        ast.literal_eval(statement.value)
        for statement in statements(module)
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "__all__"
    ]
    return names


def definitions(body):
    """The public functions and classes among these statements, by name."""
    kinds = ast.FunctionDef | ast.ClassDef
    return {node.name: node for node in body if isinstance(node, kinds) and not node.name.startswith("_")}


def fields(dataclass):
    return [node.target.id for node in dataclass.body if isinstance(node, ast.AnnAssign)]


def readme_examples():
    return re.findall(r"```python\n(.*?)```", text("README.md"), re.DOTALL)
