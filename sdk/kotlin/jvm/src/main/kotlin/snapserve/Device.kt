package snapserve

import com.google.gson.JsonObject

/**
 * A CPU, GPU or NPU, with the runtime that reaches it.
 *
 * @property id such as `llama_cpp:HTP0`. Every `compute` option takes it.
 * @property kind `cpu`, `gpu` or `npu`.
 * @property reason why it is not available, if it is not.
 * @property remedy what would make it available.
 */
public data class Device(
    val id: String,
    val kind: String,
    val description: String,
    val isAvailable: Boolean,
    val reason: String?,
    val remedy: String?,
)

internal fun device(json: JsonObject) = Device(
    id = json["id"].asString,
    kind = json["class"].asString,
    description = json["description"].asString,
    isAvailable = json["available"].asBoolean,
    reason = json.optional("reason")?.asString,
    remedy = json.optional("remedy")?.asString,
)
