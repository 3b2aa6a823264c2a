// Android's plugins compile Kotlin themselves, with the version of Kotlin's plugin that is named here.
plugins {
    alias(libs.plugins.android.application) apply false
    alias(libs.plugins.android.library) apply false
    alias(libs.plugins.kotlin.jvm) apply false
}

// The libraries have the version of the binary that they start.
val crateVersion = file("../../Cargo.toml").readLines().first { it.startsWith("version = ") }.split('"')[1]

subprojects {
    group = "snapserve"
    version = crateVersion
}
