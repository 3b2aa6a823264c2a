// The whole API, with no class of Android's. The tests in ../tests need real models, so pytest runs them.

import org.jetbrains.kotlin.gradle.dsl.JvmTarget

plugins {
    alias(libs.plugins.kotlin.jvm)
    `java-library`
    `maven-publish`
}

// Android 11 has Java 8's library, and only parts of later ones.
java {
    sourceCompatibility = JavaVersion.VERSION_1_8
    targetCompatibility = JavaVersion.VERSION_1_8
    withSourcesJar()
}

kotlin {
    explicitApi()
    compilerOptions {
        jvmTarget.set(JvmTarget.JVM_1_8)
        freeCompilerArgs.add("-Xjdk-release=1.8")
    }
}

dependencies {
    api(libs.coroutines)
    implementation(libs.gson)
}

publishing {
    publications.create<MavenPublication>("jvm") {
        artifactId = "snapserve-jvm"
        from(components["java"])
    }
}
