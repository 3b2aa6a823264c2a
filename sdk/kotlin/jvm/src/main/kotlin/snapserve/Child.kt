package snapserve

import java.io.BufferedReader
import java.io.IOException
import java.io.OutputStreamWriter
import java.io.Writer
import java.nio.charset.CodingErrorAction
import java.util.concurrent.ConcurrentLinkedQueue
import java.util.concurrent.TimeUnit
import kotlin.concurrent.thread

private const val ERRORS_KEPT = 12
private const val SECONDS_TO_END = 60L
private const val MILLISECONDS_FOR_LAST_LOG = 2000L
private val SIGNAL_STATUSES = 129..192

/** The process of `snapserve stdio`, and its log. The constructor and every method may block. */
internal class Child(options: Options) {
    private val process = options.processBuilder().start()
    private val lastErrors = ConcurrentLinkedQueue<String>()
    private val logReader = daemon("snapserve-log") { readLog(options.logListener) }

    val output: BufferedReader = process.inputStream.bufferedReader()

    /** Half of a surrogate pair is written as U+FFFD, which is how the HTTP API reads one. */
    val input: Writer = Charsets.UTF_8.newEncoder()
        .onMalformedInput(CodingErrorAction.REPLACE)
        .replaceWith("\uFFFD".toByteArray())
        .let { OutputStreamWriter(process.outputStream, it).buffered() }

    fun terminate() = process.destroy()

    /** Waits for a process that has been told to end, and kills it if it does not. */
    fun awaitEnd() {
        if (!process.waitFor(SECONDS_TO_END, TimeUnit.SECONDS)) process.destroyForcibly().waitFor()
        // A worker that outlives the process would hold the log open.
        logReader.join(MILLISECONDS_FOR_LAST_LOG)
    }

    /** Says how the process ended, and which errors it had logged last. */
    fun describeEnd(): String {
        val status = process.exitValue()
        // This is how Java reports a signal.
        val signal = if (status in SIGNAL_STATUSES) " (signal ${status - 128})" else ""
        return (listOf("snapserve ended with status $status$signal") + lastErrors).joinToString("\n")
    }

    private fun readLog(listener: LogListener?) {
        try {
            process.errorStream.bufferedReader().forEachLine { line ->
                if (line.isNotBlank()) log(logRecord(line), listener)
            }
        } catch (_: IOException) {
            // Java closes the stream of a process that it terminates.
        }
    }

    private fun log(record: LogRecord, listener: LogListener?) {
        if (record.level == LogLevel.ERROR) lastErrors += record.message
        if (lastErrors.size > ERRORS_KEPT) lastErrors.remove()
        try {
            listener?.onLog(record)
        } catch (error: Throwable) {
            // If this thread ended, the pipe would fill and snapserve would stand still.
            error.printStackTrace()
        }
    }
}

/** These threads do not keep a program alive. When it ends, the pipe closes and snapserve ends too. */
internal fun daemon(name: String, work: () -> Unit): Thread = thread(name = name, isDaemon = true, block = work)
