"""sdk/kotlin for Android is compiled, dexed and packed. Nothing of it runs, and no plugin of Gradle does."""

import re
import zipfile

import pytest

from guests import android_app, supplies
from support import kotlin

LIBRARIES = ["libc++_shared.so", "libggml-cpu-android_armv8.2_1.so"]
MODULES = ["libggml-opencl.so", "libggml-htp-v75.so"]
PACKED = {
    *LIBRARIES,
    "libsnapserve_exec.so",
    "libsnapserve_module_ggml-opencl.so",
    "libsnapserve_module_ggml-htp-v75.so",
}


@pytest.fixture
def release(tmp_path):
    """Laid out as the NDK's release is. Only the binary's header is read, so a small program stands in."""
    folder = tmp_path / "release"
    (folder / "modules").mkdir(parents=True)
    for name in ["LICENSE", "NOTICES", "README.md", *LIBRARIES, *(f"modules/{module}" for module in MODULES)]:
        (folder / name).write_text(name)
    supplies.tool("arm-gcc")
    kotlin.run("aarch64-linux-gnu-gcc", supplies.STAND_INS / "print_file.c", "-o", folder / "snapserve")
    return folder


def test_the_sample_becomes_a_signed_apk_with_the_binary_and_the_librarys_manifest(release, tmp_path):
    laid_out = android_app.lay_out(release, tmp_path / "gradle")
    jvm_jar = kotlin.compile_library(tmp_path / "snapserve-jvm.jar", *android_app.LAMBDAS_AS_CLASSES)
    apk = android_app.build_apk(android_app.build_aar(laid_out, jvm_jar, tmp_path), jvm_jar, tmp_path)

    kotlin.run("apksigner", "verify", apk)
    badging = android_app.aapt2("dump", "badging", apk)
    for fact in [
        "launchable-activity: name='snapserve.sample.ChatActivity'",
        "uses-permission: name='android.permission.INTERNET'",
        "uses-native-library-not-required:'libOpenCL.so'",
        "uses-native-library-not-required:'libcdsprpc.so'",
        "native-code: 'arm64-v8a'",
    ]:
        assert fact in badging
    with zipfile.ZipFile(apk) as archive:
        names = archive.namelist()
        assert {name.removeprefix("lib/arm64-v8a/") for name in names if name.startswith("lib/")} == PACKED
        assert archive.read("lib/arm64-v8a/libsnapserve_exec.so") == (release / "snapserve").read_bytes()
        assert archive.read("assets/snapserve/NOTICES") == b"NOTICES"
        classes = set(re.findall(rb"Lsnapserve/[\w/]+;", archive.read("classes.dex")))
    assert {b"Lsnapserve/sample/ChatActivity;", b"Lsnapserve/android/ContextFolders;"} <= classes


def test_gradle_takes_a_release_without_modules_and_refuses_another_platforms(release, tmp_path):
    for path in list(release.rglob("*.so")):
        path.unlink()
    (release / "modules").rmdir()
    laid_out = android_app.lay_out(release, tmp_path / "gradle")
    assert [path.name for path in laid_out.rglob("*.so")] == ["libsnapserve_exec.so"]

    kotlin.run("cc", supplies.STAND_INS / "print_file.c", "-o", release / "snapserve")
    with pytest.raises(AssertionError, match="is not a program for ARM64"):
        android_app.lay_out(release, tmp_path / "gradle")
    with pytest.raises(AssertionError, match="Unpack a release for Android"):
        android_app.lay_out(tmp_path / "nowhere", tmp_path / "gradle")
