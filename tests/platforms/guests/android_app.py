"""Builds sdk/kotlin's AAR and its sample's APK with Debian's tools, step by step as Gradle would."""

import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from guests import supplies
from support import kotlin
from support.kotlin import SDK, run

LIBRARY = SDK / "android/src/main"
SAMPLE = SDK / "sample/src/main"
# Android has no LambdaMetafactory, and dx, unlike d8, does not rewrite the calls of it.
LAMBDAS_AS_CLASSES = ["-Xlambdas=class", "-Xsam-conversions=class"]

ElementTree.register_namespace("android", "http://schemas.android.com/apk/res/android")


def android_jar():
    return supplies.tool("android-jars") / "com.android.android-23.jar"


def aapt2(*arguments):
    """It comes from a later Debian, so it runs with that one's loader and libraries."""
    root = supplies.tool("aapt2")
    libraries = root / "usr/lib/x86_64-linux-gnu"
    search = f"{libraries}:{libraries}/android:{root}/usr/lib/7zip"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", search]
    return run(*loader, root / "usr/lib/android-sdk/build-tools/debian/aapt2", *arguments)


def lay_out(release, project):
    """Runs Gradle on the one build script that needs no plugin, and gives the folder that it fills."""
    project.mkdir(exist_ok=True)
    (project / "settings.gradle.kts").touch()
    shutil.copy(SDK / "android/release.gradle.kts", project)
    (project / "build.gradle.kts").write_text('apply(from = "release.gradle.kts")\n')
    gradle = supplies.tool("gradle") / "bin/gradle"
    flags = ["--offline", "--no-daemon", "--warning-mode=fail", f"--gradle-user-home={project}/home"]
    run(gradle, *flags, f"-Psnapserve.release={release}", "copyRelease", cwd=project)
    return project / "build/release"


def add_folder(archive, folder, name):
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            archive.write(path, Path(name) / path.relative_to(folder))


def manifest(sources, package):
    """With what the build script would add."""
    root = ElementTree.parse(sources / "AndroidManifest.xml").getroot()
    root.set("package", package)
    return root


def build_aar(laid_out, jvm_jar, folder):
    jars = [jvm_jar, *kotlin.DEPENDENCIES, android_jar()]
    flags = ["-Xexplicit-api=strict", "-module-name", "android", *LAMBDAS_AS_CLASSES]
    classes = kotlin.kotlinc(folder / "android.jar", [LIBRARY / "kotlin"], jars, *flags)
    with zipfile.ZipFile(folder / "snapserve-android.aar", "w", zipfile.ZIP_DEFLATED) as aar:
        aar.writestr("AndroidManifest.xml", ElementTree.tostring(manifest(LIBRARY, "snapserve.android")))
        aar.writestr("R.txt", "")
        aar.write(classes, "classes.jar")
        add_folder(aar, laid_out / "jniLibs", "jni")
        add_folder(aar, laid_out / "assets", "assets")
    return Path(aar.filename)


def link_resources(aar, folder):
    """Gives an APK that has the merged manifest and the resources, and writes R.java."""
    merged = manifest(SAMPLE, "snapserve.sample")
    for element in ElementTree.parse(aar / "AndroidManifest.xml").getroot():
        if element.tag == "application":
            merged.find("application").extend(element)
        else:
            merged.insert(0, element)
    (folder / "AndroidManifest.xml").write_bytes(ElementTree.tostring(merged))
    aapt2("compile", "--dir", SAMPLE / "res", "-o", folder / "resources.zip")
    framework = supplies.tool("aapt2") / "usr/share/android-framework-res/framework-res.apk"
    inputs = ["-I", framework, "--manifest", folder / "AndroidManifest.xml", "-A", aar / "assets"]
    versions = ["--min-sdk-version", 30, "--target-sdk-version", 36, "--version-code", 1]
    aapt2("link", *inputs, *versions, "--java", folder, "-o", folder / "linked.apk", folder / "resources.zip")
    return folder / "linked.apk"


def dex(jars, folder):
    """dx reads nothing later than Java 8, so the jars' module descriptors are left out."""
    with zipfile.ZipFile(folder / "all.jar", "w") as merged:
        for jar in map(zipfile.ZipFile, jars):
            for name in jar.namelist():
                if name.endswith(".class") and not name.endswith("module-info.class"):
                    merged.writestr(name, jar.read(name))
    dx = ["java", "-jar", supplies.tool("android-jars") / "com.android.dx.jar"]
    run(*dx, "--dex", "--min-sdk-version=26", f"--output={folder}/classes.dex", folder / "all.jar")
    return folder / "classes.dex"


def sign(unsigned, apk):
    supplies.tool("apksigner")
    keys = apk.with_suffix(".keystore")
    key = ["-keyalg", "RSA", "-dname", "CN=test", "-keystore", keys, "-storepass", "android"]
    run("keytool", "-genkeypair", *key)
    run("zipalign", 4, unsigned, apk)
    run("apksigner", "sign", "--ks", keys, "--ks-pass", "pass:android", apk)
    return apk


def build_apk(aar_file, jvm_jar, folder):
    aar = folder / "aar"
    shutil.unpack_archive(aar_file, aar, "zip")
    unsigned = link_resources(aar, folder)
    run("javac", "--release", 8, "-d", folder / "ids", folder / "snapserve/sample/R.java")
    ids = Path(shutil.make_archive(folder / "ids", "zip", folder / "ids")).rename(folder / "ids.jar")
    jars = [ids, aar / "classes.jar", jvm_jar, *kotlin.DEPENDENCIES]
    sample = kotlin.kotlinc(
        folder / "sample.jar", [SAMPLE / "kotlin"], [*jars, android_jar()], *LAMBDAS_AS_CLASSES
    )
    with zipfile.ZipFile(unsigned, "a", zipfile.ZIP_DEFLATED) as apk:
        apk.write(dex([sample, *jars], folder), "classes.dex")
        add_folder(apk, aar / "jni", "lib")
    return sign(unsigned, folder / "sample.apk")
