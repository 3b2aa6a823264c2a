"""The dynamic build, with ggml-rpc servers on loopback as its accelerators."""

import shutil
import subprocess
import sys
from pathlib import Path

from support.binary import User, eventually, listens, spare_port
from support.needs import DYNAMIC, ROOT

HERE = Path(__file__).parent
STAND_INS = {"GPUOpenCL": "libggml-opencl.so", "HTP0": "libggml-hexagon.so"}


def compile_library(path, source, *flags):
    command = ["c++", "-shared", "-fPIC", "-o", path, *flags, "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def compile_stand_in(path):
    script = ROOT / "deploy/llama-source"
    ggml = Path(subprocess.check_output([script], text=True).strip()) / "ggml"
    flags = [f"-I{ggml}/include", f"-I{ggml}/src", f"-L{DYNAMIC}/modules", f"-Wl,-rpath,{DYNAMIC}/modules"]
    return compile_library(
        path, (HERE / "stand_in.cpp").read_text(), *flags, "-Wl,--no-as-needed", "-lggml-rpc"
    )


class Machine(User):
    """A user with a copy of the dynamic build, which has no modules until some are added."""

    def __init__(self, home, stand_in):
        super().__init__(home, home / "bin/snapserve")
        shutil.copytree(DYNAMIC, home / "bin", ignore=shutil.ignore_patterns("modules"))
        self.modules = home / "bin/modules"
        self.stand_in = stand_in
        self.modules.mkdir()
        # Engines and servers share this machine's few cores.
        self.env["SNAPSERVE_THREADS"] = "1"
        self.rpc_servers = []

    def install(self, module):
        shutil.copy(DYNAMIC / f"modules/libggml-{module}.so", self.modules)

    def start_rpc_server(self):
        port = spare_port()
        process = subprocess.Popen(
            [sys.executable, HERE / "rpc_server.py", DYNAMIC, str(port)], stdout=subprocess.DEVNULL
        )
        self.processes.append(process)
        self.rpc_servers.append(process)
        eventually(lambda: listens(port))
        return f"127.0.0.1:{port}"

    def add_rpc(self, count=1):
        self.install("rpc")
        self.env["SNAPSERVE_RPC"] = ",".join(self.start_rpc_server() for _ in range(count))

    def add_stand_in(self, name):
        shutil.copy(self.stand_in, self.modules / STAND_INS[name])

    def break_stand_in(self, name, fault):
        (self.home / f"{name}.fault").write_text(fault)
