"""The data and the generators of Qualcomm's `qai-hub-models` package, for the bundles' fixtures."""

import ast
import contextlib
import functools
import importlib
import sys
from types import SimpleNamespace

import yaml

from support import needs

VERSION = "0.65.0"
FOLDER = needs.CACHE / f"qai-hub-models-{VERSION}"
PACKAGE = FOLDER / "qai_hub_models"


@functools.cache
def data(path):
    needs.provide("ai-hub")
    return yaml.load((PACKAGE / path).read_text(), yaml.CSafeLoader)


def chipsets():
    return data("devices_and_chipsets.yaml")["chipsets"]


def messages(name):
    """The classes of one of the documents that AI Hub publishes."""
    needs.provide("ai-hub")
    if str(FOLDER) not in sys.path:
        sys.path.append(str(FOLDER))
    return importlib.import_module(f"qai_hub_models_cli.proto.{name}_pb2")


def functions(template, **given):
    """The functions and methods in a file of the package's templates.

    To import the file would need PyTorch and gigabytes more. So this runs only its constants, its imports
    from the standard library and its definitions of functions. `given` stands in for the other names.
    """
    needs.provide("ai-hub")
    path = PACKAGE / f"models/templates/{template}.py"
    tree = ast.parse(path.read_text())
    names = {}
    future = ast.parse("from __future__ import annotations").body

    def run(statement):
        exec(compile(ast.Module([*future, statement], []), path, "exec"), names)

    for statement in tree.body:
        match statement:
            case ast.Import(names=[ast.alias(module)]) | ast.ImportFrom(module):
                if module.split(".")[0] in sys.stdlib_module_names | {"numpy"}:
                    run(statement)
            case ast.Assign():
                # A constant that needs the rest of the package is left out.
                with contextlib.suppress(NameError, IndexError):
                    run(statement)
            case ast.FunctionDef() | ast.ClassDef():
                for function in statement.body if isinstance(statement, ast.ClassDef) else [statement]:
                    if isinstance(function, ast.FunctionDef):
                        function.decorator_list, function.args.defaults = (
                            [],
                            constants(function.args.defaults),
                        )
                        function.args.kw_defaults = constants(function.args.kw_defaults)
                        run(function)
    names.update(given)
    return SimpleNamespace(**names)


def constants(defaults):
    """A default that is no literal would be evaluated too early, so it becomes None."""
    return [
        default
        if default is None or isinstance(default, ast.Constant)
        else ast.copy_location(ast.Constant(None), default)
        for default in defaults
    ]
