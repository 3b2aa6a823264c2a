plugins {
    alias(libs.plugins.android.application)
}

android {
    namespace = "snapserve.sample"
    compileSdk = 36

    defaultConfig {
        applicationId = "snapserve.sample"
        minSdk = 30
        targetSdk = 36
        versionCode = 1
        versionName = project.version.toString()
    }

    packaging {
        // This has Android extract the native libraries, without which it cannot run the binary.
        jniLibs.useLegacyPackaging = true
        jniLibs.keepDebugSymbols += "**/libsnapserve_*.so"
    }
}

dependencies {
    implementation(project(":android"))
}
