"""A folder that programs see as their root, and in which those for ARM run under qemu."""

import contextlib
import os
import shlex
import subprocess

import psutil

from guests import supplies

# The first 20 bytes of an ELF executable for 64-bit ARM, and which of their bits matter.
ARM_MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
ARM_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"


class Root:
    """It has namespaces of its own for users and mounts, so nothing changes for the rest of the machine."""

    def __init__(self, folder, mounts, is_arm):
        """`mounts` gives, for each path inside, the folder or file outside that appears there."""
        self.folder = folder
        steps = []
        if is_arm:
            qemu = supplies.tool("qemu") / "usr/bin/qemu-aarch64"
            rule = shlex.quote(f":qemu:M::{ARM_MAGIC}:{ARM_MASK}:{qemu}:PF")
            steps += [
                "cd /proc/sys/fs",
                "mount -t binfmt_misc none binfmt_misc",
                f"echo {rule} >binfmt_misc/register",
            ]
        for inside, outside in mounts.items():
            point = folder / str(inside).lstrip("/")
            point.parent.mkdir(parents=True, exist_ok=True)
            point.mkdir(exist_ok=True) if os.path.isdir(outside) else point.touch()
            steps.append(shlex.join(["mount", "--rbind", str(outside), str(point)]))
        script = " && ".join([*steps, "echo ready", "exec cat"])
        command = ["unshare", "--user", "--map-root-user", "--mount", "bash", "-c", script]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.holder.stdout.readline() == "ready\n", (
            "this needs user namespaces, and Linux 6.7 or later"
        )
        self.namespace = os.readlink(f"/proc/{self.holder.pid}/ns/mnt")

    def command(self, cwd):
        """What goes before a program's path. The program keeps the pid of the process that is started."""
        enter = ["nsenter", f"--target={self.holder.pid}", "--user", "--mount", "--preserve-credentials"]
        return [*enter, "unshare", f"--root={self.folder}", f"--wd={cwd}"]

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/mnt") == self.namespace:
                    found.append(process)
        return found

    def workers(self):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if "worker" in process.cmdline():
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.holder.communicate()
