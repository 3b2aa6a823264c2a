// The AAR: the binary, the manifest's entries, and the options for a Context. It depends on the JVM library.

plugins {
    alias(libs.plugins.android.library)
    `maven-publish`
}

apply(from = "release.gradle.kts")

android {
    namespace = "snapserve.android"
    compileSdk = 36

    defaultConfig {
        // Earlier versions deny apps the system call pidfd_open.
        minSdk = 30
    }

    sourceSets.named("main") {
        jniLibs.directories += "build/release/jniLibs"
        assets.directories += "build/release/assets"
    }

    packaging {
        // A release is stripped already, and the NDK's tools cannot read the NPU's code.
        jniLibs.keepDebugSymbols += "**/*.so"
    }

    publishing {
        singleVariant("release") {
            withSourcesJar()
        }
    }
}

kotlin {
    explicitApi()
}

dependencies {
    api(project(":jvm"))
}

tasks.named("preBuild") {
    dependsOn("copyRelease")
}

publishing {
    publications.register<MavenPublication>("release") {
        artifactId = "snapserve-android"
        // Android's plugin makes its components late.
        afterEvaluate {
            from(components["release"])
        }
    }
}
