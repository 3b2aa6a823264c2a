// Starts snapserve inside an Android app. No class of Android's is used, so that this is tested on the JVM.

package snapserve

import java.io.File
import java.io.FileNotFoundException
import java.nio.file.Files

/**
 * The folders of an Android app. The Android library gives them for a `Context`. They are read once, on a
 * background thread.
 */
public interface AppFolders {
    /** Where Android has extracted the app's native libraries. An app may run a program from nowhere else. */
    public val nativeLibraries: File

    /** Where the app keeps files that are not backed up. Models go in the subfolder `snapserve`. */
    public val files: File

    /** Where the app keeps temporary files. */
    public val cache: File
}

// Android extracts only files that are named like libraries. android/release.gradle.kts gives these names.
private const val EXECUTABLE = "libsnapserve_exec.so"
private const val MODULE_PREFIX = "libsnapserve_module_"

internal fun processInApp(folders: AppFolders): ProcessBuilder {
    val libraries = folders.nativeLibraries.absoluteFile
    val executable = libraries.resolve(EXECUTABLE)
    if (!executable.isFile) {
        throw FileNotFoundException(
            "$executable is missing. It needs an arm64 device, and an app that is built with " +
                "`packaging.jniLibs.useLegacyPackaging = true`, so that Android extracts it",
        )
    }
    val home = folders.files.absoluteFile.resolve("snapserve")
    val modules = home.resolve("modules")
    linkModules(libraries, modules)

    val builder = ProcessBuilder(executable.path).directory(home)
    builder.environment() += mapOf(
        "HOME" to home.path,
        "TMPDIR" to folders.cache.absolutePath,
        "SNAPSERVE_DATA_DIR" to home.resolve("data").path,
        "SNAPSERVE_MODULES_DIR" to modules.path,
        "LD_LIBRARY_PATH" to libraries.path,
    )
    return builder
}

/**
 * Gives the accelerators' modules their own names back, as links in a folder of their own.
 *
 * They cannot have those names in the flat folder of native libraries, because ggml would load them, with
 * their drivers, into every process. They cannot be copied, because an app may not run code from its data.
 * The native libraries move with every update of the app, so the links are checked at every start.
 */
@Synchronized
private fun linkModules(libraries: File, modules: File) {
    Files.createDirectories(modules.toPath())
    val packaged = libraries.listFiles().orEmpty().filter { it.name.startsWith(MODULE_PREFIX) }
    val missing = packaged.associateTo(HashMap()) { module ->
        modules.resolve("lib" + module.name.removePrefix(MODULE_PREFIX)).toPath() to module.toPath()
    }
    for (link in modules.listFiles().orEmpty().map { it.toPath() }) {
        val isCurrent = Files.isSymbolicLink(link) && Files.readSymbolicLink(link) == missing[link]
        if (isCurrent) missing.remove(link) else Files.delete(link)
    }
    for ((link, module) in missing) Files.createSymbolicLink(link, module)
}
