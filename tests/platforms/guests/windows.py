"""Windows, as Wine gives it. The user's name, and so every path, has spaces and letters beyond ASCII."""

import signal

from guests import supplies
from guests.guest import Guest
from guests.root import Root

NAME = "Zoë 山田"
WINE = "/usr/lib/wine/wine64"


class Windows:
    def __init__(self, cpu, folder):
        self.cpu = cpu
        (folder / "tmp").mkdir()
        mounts = {"/proc": "/proc", "/dev": "/dev", "/sys": "/sys", "/tmp": folder / "tmp", "/wine": folder}
        self.root = Root(supplies.tool(f"wine-{cpu}"), mounts, is_arm=cpu == "aarch64")
        self.drive = folder / "prefix/drive_c"
        self.home = self.drive / "users" / NAME
        # These Snapdragons have dotprod. Wine hangs on qemu's `max`.
        self.env = {"QEMU_CPU": "neoverse-v1,sve=off"} | {
            "HOME": "/wine",
            "USER": NAME,
            "LANG": "C.UTF-8",
            "WINEPREFIX": "/wine/prefix",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
        }
        setup = self.user(folder, self.drive)
        # Wine's services would hold a command's pipes open, and start again for each command.
        (folder / "prefix").mkdir()
        quiet = {"stdout": None, "stderr": None}
        setup.prefix, setup.binary = self.root.command("/"), "/usr/lib/wine/wineserver"
        assert setup.start("--persistent", **quiet).wait() == 0
        setup.binary = WINE
        assert setup.start("wineboot", "--init", **quiet).wait() == 0

    def path(self, path):
        """As a Windows program writes it."""
        return "C:\\" + "\\".join(path.relative_to(self.drive).parts)

    def user(self, scratch, program):
        return WindowsUser(self, scratch, self.path(program))

    def close(self):
        self.root.close()


class WindowsUser(Guest):
    # Wine turns it into Ctrl-C.
    stop_signal = signal.SIGINT

    def __init__(self, windows, scratch, binary):
        super().__init__(windows.root, scratch, binary, f"/wine/prefix/drive_c/users/{NAME}", windows.env)
        self.prefix.append(WINE)

    def run_program(self, program, *arguments):
        """Runs one of Windows's own programs."""
        own, self.binary = self.binary, program
        try:
            return self.run(*arguments)
        finally:
            self.binary = own

    def kill(self, pid):
        self.run_program("taskkill", "/F", "/PID", pid)
