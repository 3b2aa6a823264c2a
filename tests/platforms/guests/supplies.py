"""What `tests/platforms/provide` installs and builds, and where it puts that."""

from support import needs

TOOLS = needs.CACHE / "platforms"
BUILDS = needs.TARGET / "platforms"
STAND_INS = needs.ROOT / "tests/platforms/stand_ins"


def tool(name):
    needs.provide(name, by="tests/platforms/provide")
    return TOOLS / name


def build(name):
    needs.provide(name, by="tests/platforms/provide")
    return BUILDS / name


def release(platform):
    """A folder with the platform's archive, the install scripts and SHA256SUMS."""
    build(f"release-{platform}")
    return BUILDS / "release"
