"""The runtimes and compute units of this machine."""

import json
from dataclasses import dataclass

from .. import _store
from .._errors import SnapserveError, warn
from .._process import output_of

_RUNTIMES = ("llama_cpp", "qairt")


@dataclass(frozen=True)
class _Device:
    runtime: str
    unit: str
    #: `cpu`, `gpu` or `npu`.
    kind: str
    description: str
    version: str


async def _available() -> list[_Device]:
    devices = []
    for row in json.loads(await output_of(["devices", "--format=json"]))["data"]:
        runtime, _, unit = row["id"].partition(":")
        if row["available"]:
            unit = unit.upper() if unit in ("cpu", "npu") else unit
            devices.append(_Device(runtime, unit, row["class"], row["description"], row["version"] or ""))
    return devices


async def get_runtime_list() -> list[str]:
    """`llama_cpp`, and `qairt` if that can run here."""
    return list(dict.fromkeys(device.runtime for device in await _available()))


async def get_compute_unit_list(runtime: str) -> list[tuple[str, str]]:
    """The id and the description of each device that the runtime can use here."""
    units = [(device.unit, device.description) for device in await _available() if device.runtime == runtime]
    if not units:
        raise _unavailable(runtime)
    return units


async def get_plugin_version(plugin_id: str) -> str:
    """The version of a runtime, or an empty string if it cannot run here."""
    return next((device.version for device in await _available() if device.runtime == plugin_id), "")


async def resolve_device_map(
    device_map: str, model_name: str | None = None
) -> tuple[str | None, str | None, int | None]:
    """The runtime, the compute unit and the forced number of offloaded layers that `device_map` means.

    The unit is None for the CPU, and where snapserve chooses for each request. A stored model's own runtime
    counts if `device_map` names none.
    """
    runtime, _, unit = device_map.partition(":")
    if runtime.lower() in _RUNTIMES:
        runtime = runtime.lower()
    else:
        stored = await _store.stored(model_name) if model_name else []
        runtime, unit = stored[0].runtime if stored else "", device_map
    devices = [device for device in await _available() if runtime in ("", device.runtime)]
    if not devices:
        raise _unavailable(runtime)
    if runtime == "qairt":
        if unit.lower() not in ("", "auto", "npu"):
            warn(f"a QAIRT bundle runs only on the NPU, and not on `{unit}`")
        return runtime, "NPU", None
    if unit.lower() in ("", "auto", "hybrid", "split"):
        return "llama_cpp", None, None
    chosen = []
    for name in unit.lower().replace("+", ",").split(","):
        device = next((device for device in devices if name in (device.kind, device.unit.lower())), None)
        if device is None:
            raise _unavailable(device_map)
        chosen.append(device)
    if all(device.kind == "cpu" for device in chosen):
        return chosen[0].runtime, None, 0
    return chosen[0].runtime, ("+" if "+" in unit else ",").join(device.unit for device in chosen), None


def _unavailable(name: str) -> SnapserveError:
    message = f"`{name}` is not available here. `snapserve devices` lists what is, and what the rest lacks"
    return SnapserveError(message, "device_unavailable")
