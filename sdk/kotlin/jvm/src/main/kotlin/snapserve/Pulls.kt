package snapserve

import com.google.gson.JsonObject
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext

/** What a pull reports: any number of [Progress], and then one [Done]. */
public sealed interface PullEvent {
    /**
     * How far one stage, or one file's download, has come. The count begins again with each.
     *
     * @property stage `waiting`, `downloading`, `unpacking`, `converting` or `quantising`.
     * @property file the file that is being downloaded, if one is.
     * @property totalBytes 0 if it is not known.
     */
    public data class Progress(val stage: String, val file: String?, val completedBytes: Long, val totalBytes: Long) :
        PullEvent {
        /** From 0 to 100, or null if the total is not known. */
        public val percent: Int? get() = if (totalBytes > 0) (completedBytes * 100 / totalBytes).toInt() else null
    }

    /** The model is stored, under this [id]. */
    public data class Done(val id: String) : PullEvent
}

/** snapserve shares a pull among all who ask for it, and goes on if they leave. This ends it with the last. */
internal class Pulls(private val connection: Connection) {
    // It is held while a pull is cancelled, so that a new pull of that model cannot be cancelled with it.
    private val mutex = Mutex()
    private val followers = ArrayList<String>()

    fun pull(model: String): Flow<PullEvent> = flow {
        val call = mutex.withLock {
            val body = jsonObject("model" to model, "stream" to true)
            connection.open("POST", "/v1/library/pull", body).also { followers += model.lowercase() }
        }
        try {
            call.await { emit(pullEvent(it)) }
        } finally {
            withContext(NonCancellable) { call.use { leave(model, it) } }
        }
    }

    private suspend fun leave(model: String, call: Connection.Call) {
        // Requests run at once, so a cancellation that is sent sooner could overtake the pull.
        call.answered.await()
        mutex.withLock {
            followers -= model.lowercase()
            if (!call.isOpen || model.lowercase() in followers) return
            try {
                connection.post("/v1/library/cancel", jsonObject("model" to model))
            } catch (_: SnapserveException) {
                // The pull, or snapserve, has ended meanwhile.
            }
        }
    }
}

private fun pullEvent(event: JsonObject): PullEvent = when (val stage = event["status"].asString) {
    "done" -> PullEvent.Done(event["id"].asString)

    else -> PullEvent.Progress(
        stage = stage,
        file = event.optional("file")?.asString,
        completedBytes = event["completed_bytes"].asLong,
        totalBytes = event["total_bytes"].asLong,
    )
}
