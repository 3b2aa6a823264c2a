package snapserve

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.last
import kotlinx.coroutines.withContext

/**
 * Runs models on this device, in a child process that only this program can reach. From Java, use
 * [SnapserveFutures].
 *
 * Nothing here blocks, so all of it may be called on Android's main thread, and from any number of threads at
 * once. Cancelling a coroutine cancels its request. A flow sends its request each time that it is collected.
 * A call that fails throws a [SnapserveException].
 *
 * One instance serves every model, and a program needs no more than one.
 */
public class Snapserve private constructor(private val connection: Connection) : AutoCloseable {
    private val pulls = Pulls(connection)

    /** False once it has been closed, has failed to start, or its process has ended. */
    public val isOpen: Boolean get() = connection.failure == null

    /**
     * Waits until the models that [Options] named are loaded, and gives the binary's version. Other calls wait
     * for that by themselves.
     */
    public suspend fun awaitReady(): String = connection.version.await()

    /**
     * Downloads a model, such as `org/repo:Q4_0`, and converts it if need be. For a model that is stored already,
     * the flow ends at once, and needs no network.
     *
     * Cancelling the flow ends the pull, unless another flow collects a pull of the same name. What was downloaded
     * is kept, and the next pull resumes from there.
     */
    public fun pull(model: String): Flow<PullEvent> = pulls.pull(model)

    /** Lists the models on this device, and where each is loaded. */
    public suspend fun models(): List<Model> = connection.get("/v1/library").objects("data").map(::model)

    /**
     * Loads a model now, so that its first request need not.
     *
     * @param compute the device, as in [ChatRequest.Builder.compute].
     * @param pin keeps it loaded until [unload]. Otherwise it is unloaded once it has been idle for a while.
     */
    public suspend fun load(model: String, compute: String? = null, pin: Boolean = false) {
        val path = if (pin) "/v1/library/pin" else "/v1/library/load"
        connection.post(path, jsonObject("model" to model, "compute" to compute))
    }

    /** Frees a model's memory, once its requests have finished. A later request loads it again. */
    public suspend fun unload(model: String) {
        connection.post("/v1/library/unload", jsonObject("model" to model))
    }

    /** Deletes a stored model. A name without `:QUANT` deletes every quantisation of it. */
    public suspend fun delete(model: String) {
        connection.post("/v1/library/delete", jsonObject("model" to model))
    }

    /** Lists the devices, with the reason and the remedy for each that is not available. */
    public suspend fun devices(): List<Device> = connection.get("/v1/devices").objects("data").map(::device)

    /** Streams a model's reply. The model does not wait for a slow collector: its events are kept. */
    public fun chat(request: ChatRequest): Flow<ChatEvent> = flow {
        val body = withContext(Dispatchers.IO) { request.toJson() }
        val reader = ChunkReader()
        connection.post("/v1/chat/completions", body) { chunk -> reader.read(chunk).forEach { emit(it) } }
        reader.finish().forEach { emit(it) }
    }

    /** Gives a model's reply once it is whole. */
    public suspend fun reply(request: ChatRequest): ChatReply = (chat(request).last() as ChatEvent.Done).reply

    /**
     * Gives a vector for each text.
     *
     * @param dimensions keeps only the first so many, which suits a model that was trained for that.
     * @param compute the device, as in [ChatRequest.Builder.compute].
     */
    public suspend fun embed(
        model: String,
        texts: List<String>,
        dimensions: Int? = null,
        compute: String? = null,
    ): Embeddings {
        val body = jsonObject(
            "model" to model,
            "input" to texts,
            "dimensions" to dimensions,
            "compute" to compute,
            "encoding_format" to "base64",
        )
        return withContext(Dispatchers.Default) { embeddings(connection.post("/v1/embeddings", body).asJsonObject) }
    }

    /**
     * Calls any route of the HTTP API, with an admin's rights, and gives the body of its answer.
     *
     * @param body JSON, as text. For one with `"stream": true`, use [stream].
     * @throws IllegalArgumentException if the body is not JSON, or the route streams its answer.
     */
    public suspend fun request(method: String, path: String, body: String? = null): String =
        withContext(Dispatchers.Default) {
            val answer = connection.open(method, path, body?.let { parseJson("the body", it) }).use { call ->
                call.await { throw IllegalArgumentException("$path streams its answer, so call stream") }
            }
            // Text that is not JSON, such as the metrics, comes as a string.
            if (answer.isJsonPrimitive) answer.asString else answer.toString()
        }

    /**
     * Posts to any route of the HTTP API, and gives the JSON of each event. An answer that is not streamed is
     * given as one event.
     *
     * @param body JSON, as text, which should have `"stream": true`.
     */
    public fun stream(path: String, body: String): Flow<String> = flow {
        val json = withContext(Dispatchers.Default) { parseJson("the body", body) }
        val answer = connection.post(path, json) { emit(it.toString()) }
        if (!answer.isJsonNull) emit(answer.toString())
    }

    /**
     * Fails every open call with [ClosedException], and has the process end, which frees all of its memory. It
     * does not wait for that: [awaitEnd] does. Closing twice does no harm.
     */
    override fun close(): Unit = connection.end(ClosedException())

    /** Waits until the process is gone, whether it was closed or has died. */
    public suspend fun awaitEnd(): Unit = connection.ended.await()

    /** Starts snapserve. */
    public companion object {
        /** Returns at once, and starts the process in the background. If that fails, so does every call. */
        @JvmStatic
        public fun start(options: Options): Snapserve = Snapserve(Connection(options))
    }
}
