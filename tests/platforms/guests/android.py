"""A root laid out as `adb shell` sees a phone: no /tmp, no /etc/resolv.conf, and no home to write to."""

import socket
import socketserver
import struct
import subprocess
import threading

from guests import supplies
from guests.guest import Guest
from guests.root import Root
from support import sysfs

HUB_NAME = "hub.test"
SHELL_ENVIRONMENT = {"HOME": "/", "TMPDIR": "/data/local/tmp", "QEMU_CPU": "cortex-a76"}


class Netd(socketserver.BaseRequestHandler):
    """Android's resolver, in the wire format that bionic's getaddrinfo reads. It knows one name."""

    def handle(self):
        command, host, *_ = self.request.recv(1024).rstrip(b"\0").split(b" ")
        if (command, host) != (b"getaddrinfo", HUB_NAME.encode()):
            return self.request.sendall(b"401\0" + struct.pack(">I", 4) + struct.pack("<I", 7))
        address = struct.pack("<HH4s8x", socket.AF_INET, 0, socket.inet_aton("127.0.0.1"))
        record = struct.pack(">6I", 1, 0, socket.AF_INET, 1, 6, len(address)) + address + struct.pack(">I", 0)
        return self.request.sendall(b"222\0" + record + struct.pack(">I", 0))


class Phone:
    def __init__(self, folder):
        self.folder = folder
        self.tmp = folder / "data/local/tmp"
        self.certificates = folder / "apex/com.android.conscrypt/cacerts"
        for path in (self.tmp, self.certificates, folder / "system/bin", folder / "dev/socket"):
            path.mkdir(parents=True)
        for program in ("getprop", "dumpsys"):
            source = supplies.STAND_INS / "print_file.c"
            subprocess.run(["cc", "-static", source, "-o", folder / "system/bin" / program], check=True)
        self.set_output("getprop", "SM8650\n")
        # The first core is a little one.
        for cpu, capacity in enumerate([379, 1024]):
            sysfs.write(folder / "sys", f"devices/system/cpu/cpu{cpu}", cpu_capacity=capacity)
            sysfs.write(folder / "sys", f"devices/system/cpu/cpu{cpu}/topology", thread_siblings_list=cpu)
        self.netd = socketserver.UnixStreamServer(str(folder / "dev/socket/dnsproxyd"), Netd)
        threading.Thread(target=self.netd.serve_forever, daemon=True).start()
        shared = ["/proc", "/dev/null", "/dev/urandom"]
        self.root = Root(folder, {path: path for path in shared}, is_arm=True)

    def set_output(self, program, text):
        (self.folder / f"system/bin/{program}.txt").write_text(text)

    def shell(self, scratch, binary):
        return Guest(self.root, scratch, binary, "/", SHELL_ENVIRONMENT)

    def close(self):
        self.root.close()
        self.netd.shutdown()
        self.netd.server_close()
