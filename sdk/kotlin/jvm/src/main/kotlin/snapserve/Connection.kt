// The protocol of `snapserve stdio`: one JSON object a line, in both directions, matched by their ids.

package snapserve

import com.google.gson.JsonElement
import com.google.gson.JsonNull
import com.google.gson.JsonObject
import com.google.gson.JsonParser
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.channels.Channel
import java.io.IOException
import java.util.concurrent.LinkedBlockingQueue

/**
 * Carries any number of calls to one child process. Threads of its own start the process, write to it and read
 * from it, so no method blocks.
 */
internal class Connection(options: Options) {
    private val lock = Any()
    private val calls = HashMap<Long, Call>()
    private var lastId = 0L
    private val outbox = LinkedBlockingQueue<JsonObject>()
    private val endOfInput = JsonObject()

    /** Why no more calls can be made. The first cause is kept. */
    @Volatile
    var failure: SnapserveException? = null
        private set

    @Volatile
    private var hasStarted = false

    /** Completes when the child takes requests, or with the reason that it never will. */
    val version = CompletableDeferred<String>()

    /** Completes when the child is gone. */
    val ended = CompletableDeferred<Unit>()

    init {
        daemon("snapserve-read") {
            try {
                supervise(options)
            } finally {
                ended.complete(Unit)
            }
        }
    }

    /** One request. Closing it before its last line cancels it. */
    inner class Call(private val id: Long) : AutoCloseable {
        // The protocol has no flow control, so a slow collector must not hold up the other calls.
        private val lines = Channel<JsonObject>(Channel.UNLIMITED)

        /** Completes with the first line, which proves that the child has taken the request up. */
        val answered = CompletableDeferred<Unit>()

        val isOpen: Boolean get() = synchronized(lock) { id in calls }

        /** Passes each event on, and gives the body of the last line. */
        suspend fun await(onEvent: suspend (JsonObject) -> Unit = {}): JsonElement {
            while (true) {
                val line = lines.receive()
                val status = line.optional("status")?.asInt
                val body = line["body"] ?: JsonNull.INSTANCE
                when {
                    status == null -> onEvent(line["event"].asJsonObject)
                    status < 400 -> return body
                    else -> throw requestException(status, errorIn(body))
                }
            }
        }

        fun deliver(line: JsonObject) {
            lines.trySend(line)
            answered.complete(Unit)
        }

        fun fail(cause: SnapserveException) {
            lines.close(cause)
            answered.complete(Unit)
        }

        override fun close() {
            synchronized(lock) {
                if (calls.remove(id) != null) outbox += cancellation(id)
            }
        }
    }

    /** Sends a request, once the child has started. */
    suspend fun open(method: String, path: String, body: JsonElement?): Call {
        version.await()
        synchronized(lock) {
            failure?.let { throw it }
            val id = ++lastId
            outbox += jsonObject("id" to id, "method" to method, "path" to path, "body" to body)
            return Call(id).also { calls[id] = it }
        }
    }

    suspend fun get(path: String): JsonObject = open("GET", path, null).use { it.await() }.asJsonObject

    suspend fun post(path: String, body: JsonElement, onEvent: suspend (JsonObject) -> Unit = {}): JsonElement =
        open("POST", path, body).use { it.await(onEvent) }

    /** Fails every call, now and later, and has the child end. */
    fun end(cause: SnapserveException) {
        val open = synchronized(lock) {
            if (failure != null) return
            failure = cause
            // Otherwise the child would first try to finish them.
            calls.keys.forEach { outbox += cancellation(it) }
            outbox += endOfInput
            calls.values.toList().also { calls.clear() }
        }
        version.completeExceptionally(cause)
        open.forEach { it.fail(cause) }
    }

    private fun supervise(options: Options) {
        val child = try {
            Child(options)
        } catch (error: Exception) {
            return end(StartException("snapserve could not be started: ${error.message}", error))
        }
        daemon("snapserve-write") { write(child) }
        try {
            child.output.forEachLine(::receive)
        } catch (error: Throwable) {
            // Even after an OutOfMemoryError, no call may be left waiting.
            endUnasked("snapserve's output could not be read: $error", error)
        }
        child.awaitEnd()
        endUnasked(child.describeEnd(), null)
    }

    private fun endUnasked(message: String, cause: Throwable?) =
        end(if (hasStarted) ProcessEndedException(message, cause) else StartException(message, cause))

    private fun receive(text: String) {
        val line = JsonParser.parseString(text).asJsonObject
        if (hasStarted) {
            val id = line["id"].asLong
            val call = synchronized(lock) { if (line.has("status")) calls.remove(id) else calls[id] }
            call?.deliver(line)
        } else if (line.has("error")) {
            end(StartException(errorIn(line)["message"].asString))
        } else {
            val number = line["version"].asString
            hasStarted = true
            version.complete(number)
        }
    }

    private fun write(child: Child) {
        try {
            child.input.use { input ->
                while (true) {
                    val line = outbox.take()
                    if (line === endOfInput) break
                    input.append(line.toString()).append('\n').flush()
                }
            }
        } catch (_: IOException) {
            // The child is gone, and the reading thread finds out why.
        } catch (error: Throwable) {
            endUnasked("a request could not be written to snapserve: $error", error)
        }
        // A child that is still fetching or loading its first models has nothing to finish.
        if (!hasStarted) child.terminate()
        child.awaitEnd()
    }
}

private fun cancellation(id: Long) = jsonObject("id" to id, "cancel" to true)

/** Ollama's routes give an error as a bare string. */
private fun errorIn(body: JsonElement): JsonObject {
    val error = (body as? JsonObject)?.optional("error")
    return error as? JsonObject ?: jsonObject("message" to error)
}
