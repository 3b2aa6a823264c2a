package snapserve

import com.google.gson.JsonObject

/**
 * A model on this device.
 *
 * @property kind `llm`, `vlm` (which takes images or audio), `embedding`, `reranker` or `adapter`.
 * @property runtime `llama_cpp`, or `qairt` for a bundle that was compiled for the NPU.
 * @property canDelete whether it is in snapserve's own store.
 * @property engines its loaded copies, of which there is one for each device that it is on.
 */
public data class Model(
    val id: String,
    val kind: String,
    val runtime: String,
    val sizeBytes: Long,
    @get:JvmName("canDelete") val canDelete: Boolean,
    val isPinned: Boolean,
    val engines: List<Engine>,
) {
    /** Whether it can answer without being loaded first. */
    public val isLoaded: Boolean get() = engines.any { it.state == "ready" }
}

/**
 * A model that is loaded on a device.
 *
 * @property state `loading`, `ready` or `unloading`.
 * @property running the requests that it is working on.
 * @property waiting the requests in its queue.
 */
public data class Engine(
    val device: String,
    val state: String,
    val contextLength: Int,
    val memoryBytes: Long,
    val running: Int,
    val waiting: Int,
)

internal fun model(json: JsonObject) = Model(
    id = json["id"].asString,
    kind = json["kind"].asString,
    runtime = json["runtime"].asString,
    sizeBytes = json["size_bytes"].asLong,
    canDelete = json["can_delete"].asBoolean,
    isPinned = json["is_pinned"].asBoolean,
    engines = json.objects("engines").map(::engine),
)

private fun engine(json: JsonObject) = Engine(
    device = json["device"].asString,
    state = json["state"].asString,
    contextLength = json["context_length"].asInt,
    memoryBytes = json["memory_bytes"].asLong,
    running = json["running"].asInt,
    waiting = json["waiting"].asInt,
)
