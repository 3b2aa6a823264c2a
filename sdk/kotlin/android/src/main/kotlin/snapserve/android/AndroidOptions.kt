package snapserve.android

import android.content.Context
import android.util.Log
import snapserve.AppFolders
import snapserve.LogLevel
import snapserve.LogRecord
import snapserve.Options
import java.io.File

/** Makes the [Options] with which an app starts the binary that this library has packed. */
public object AndroidOptions {
    /**
     * Gives a builder that stores models among the app's files that are not backed up, and sends the log to Logcat
     * with the tag `snapserve`. It does not touch the disk, and holds on to no activity.
     */
    @JvmStatic
    public fun builder(context: Context): Options.Builder =
        Options.Builder(ContextFolders(context.applicationContext)).logListener(::toLogcat)
}

private class ContextFolders(private val context: Context) : AppFolders {
    override val nativeLibraries: File get() = File(context.applicationInfo.nativeLibraryDir)
    override val files: File get() = context.noBackupFilesDir
    override val cache: File get() = context.cacheDir
}

private fun toLogcat(record: LogRecord) {
    val priority = when (record.level) {
        LogLevel.TRACE -> Log.VERBOSE
        LogLevel.DEBUG -> Log.DEBUG
        LogLevel.INFO -> Log.INFO
        LogLevel.WARN -> Log.WARN
        LogLevel.ERROR -> Log.ERROR
    }
    val fields = (record.fields - "timestamp").map { (name, value) -> "$name=$value" }
    Log.println(priority, "snapserve", (listOf(record.message) + fields).joinToString(" "))
}
