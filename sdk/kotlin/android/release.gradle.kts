// Lays a release of snapserve out as Android packs it, in build/release. It uses no plugin.
//
//   gradle -Psnapserve.release=FOLDER ...     an unpacked aarch64-android or aarch64-android-ndk archive

val given = providers.gradleProperty("snapserve.release").getOrElse("release")
val release = rootDir.resolve(given)

// A task that copies nothing is skipped, so this is a task of its own.
val checkRelease = tasks.register("checkRelease") {
    val binary = release.resolve("snapserve")
    doLast {
        check(binary.isFile) {
            "$binary is missing. Unpack a release for Android, and name its folder with -Psnapserve.release=FOLDER"
        }
        // An ELF file names its CPU in byte 18.
        val cpu = binary.inputStream().use { it.readNBytes(20) }.getOrNull(18)?.toUByte()?.toInt()
        check(cpu == 183) { "$binary is not a program for ARM64. Use a release for Android" }
    }
}

// AppFolders.kt in the JVM library looks for these names, and says why they differ from the release's.
tasks.register<Sync>("copyRelease") {
    dependsOn(checkRelease)
    into(layout.buildDirectory.dir("release"))
    from(release) {
        include("snapserve", "*.so")
        rename("^snapserve$", "libsnapserve_exec.so")
        into("jniLibs/arm64-v8a")
    }
    from(release.resolve("modules")) {
        include("lib*.so")
        rename("^lib", "libsnapserve_module_")
        into("jniLibs/arm64-v8a")
    }
    from(release) {
        include("LICENSE", "NOTICES")
        into("assets/snapserve")
    }
}
