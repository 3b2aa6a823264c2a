"""The Hexagon module's build script, with a stand-in for the SDK. Nothing runs."""

import os
import subprocess

from guests import supplies
from support import needs


def test_the_host_side_compiles_for_arm_linux_and_is_placed_with_its_skels(tmp_path):
    supplies.tool("clang")
    sdk = str(supplies.STAND_INS / "hexagon_sdk")
    env = {
        "HEXAGON_SDK_ROOT": sdk,
        "HEXAGON_TOOLS_ROOT": sdk,
        "FASTRPC_HEADERS": str(supplies.tool("fastrpc") / "inc"),
    }
    # A folder of its own keeps these objects from any real build.
    env["CARGO_TARGET_DIR"] = str(tmp_path / "target")
    subprocess.run(
        [needs.ROOT / "deploy/build-module", "hexagon", tmp_path], env=os.environ | env, check=True
    )

    built = {path.name for path in (tmp_path / "modules").iterdir()}
    assert built == {"libggml-hexagon.so"} | {f"libggml-htp-v{version}.so" for version in (73, 75, 79, 81)}
    command = [
        "readelf",
        "--wide",
        "--file-header",
        "--dynamic",
        "--dyn-syms",
        tmp_path / "modules/libggml-hexagon.so",
    ]
    module = subprocess.check_output(command, text=True)
    assert "AArch64" in module and " ggml_backend_init" in module
    assert b"ggml_hexagon_set_clocks" in (tmp_path / "modules/libggml-hexagon.so").read_bytes()
    assert "[libggml-base.so.0]" in module and "[libstdc++" not in module
