"""ggml's own RPC server, serving the CPU as a second device: `python rpc_server.py FOLDER PORT`."""

import ctypes
import sys
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path

folder, port = Path(sys.argv[1]), sys.argv[2]
ctypes.CDLL(folder / "libggml-base.so.0", ctypes.RTLD_GLOBAL)
ggml = ctypes.CDLL(folder / "libggml.so.0", ctypes.RTLD_GLOBAL)
ggml.ggml_backend_load_all_from_path(bytes(folder))
ggml.ggml_backend_dev_by_name.restype = c_void_p
cpu = c_void_p(ggml.ggml_backend_dev_by_name(b"CPU"))

start = ctypes.CDLL(folder / "modules/libggml-rpc.so").ggml_backend_rpc_start_server
start.argtypes = [c_char_p, c_char_p, c_size_t, c_size_t, c_void_p]
start(f"127.0.0.1:{port}".encode(), None, 1, 1, ctypes.byref(cpu))
