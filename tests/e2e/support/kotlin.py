"""Compiles Kotlin and Java without Gradle, with every warning as an error, and runs the result."""

import os
import subprocess
from pathlib import Path

from support import needs

SDK = needs.ROOT / "sdk/kotlin"
HOME = needs.CACHE / "kotlin"
DEBIAN = Path("/usr/share/java")
# What sdk/kotlin/jvm depends on.
DEPENDENCIES = [
    HOME / "lib/kotlin-stdlib.jar",
    HOME / "lib/kotlinx-coroutines-core-jvm.jar",
    DEBIAN / "gson.jar",
]
JUNIT = [DEBIAN / "junit4.jar", DEBIAN / "hamcrest.jar", HOME / "lib/kotlin-test.jar"]
# The compiler's own annotations, which javac looks for in Kotlin's classes.
ANNOTATIONS = HOME / "lib/annotations-13.0.jar"
# A short run is quicker without the optimising compiler and the collector's threads.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", check=False, **options
    )
    if done.returncode != 0:
        raise AssertionError(f"{command[0]} ended with {done.returncode}\n{done.stdout}\n{done.stderr}")
    return done.stdout


def class_path(jars):
    return os.pathsep.join(map(str, jars))


def kotlinc(output, sources, jars, *flags):
    needs.provide("kotlin")
    flags = ["-Werror", "-Wextra", "-no-reflect", *flags, *(f"-J{flag}" for flag in QUICK_JVM)]
    run(HOME / "bin/kotlinc", *flags, "-cp", class_path(jars), "-d", output, *sources)
    return output


def javac(output, sources, jars):
    # Debian's jars name others in their manifests that are not installed, which is all that `path` warns of.
    flags = ["-Xlint:all,-path", "-Werror", "-encoding", "UTF-8"]
    run("javac", *flags, "-cp", class_path([*jars, ANNOTATIONS]), "-d", output, *sources)
    return output


def compile_library(jar, *flags):
    """sdk/kotlin/jvm, with the options that its build.gradle.kts has."""
    flags = ["-Xexplicit-api=strict", "-Xjdk-release=1.8", "-module-name", "snapserve", *flags]
    return kotlinc(jar, [SDK / "jvm/src/main/kotlin"], DEPENDENCIES, *flags)


def java(user, jars, *arguments, properties=None):
    """Runs a class in the user's environment, whose locale is ASCII."""
    properties = {"java.io.tmpdir": user.home} | (properties or {})
    defined = [f"-D{name}={value}" for name, value in properties.items()]
    return run("java", *QUICK_JVM, *defined, "-cp", class_path(jars), *arguments, env=user.env, cwd=user.home)
