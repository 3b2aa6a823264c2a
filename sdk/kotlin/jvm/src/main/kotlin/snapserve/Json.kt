// Reads and writes Gson's trees. Nothing is mapped by reflection, so an app's shrinker needs no rules.

package snapserve

import com.google.gson.Gson
import com.google.gson.JsonArray
import com.google.gson.JsonElement
import com.google.gson.JsonNull
import com.google.gson.JsonObject
import com.google.gson.JsonPrimitive
import com.google.gson.stream.JsonReader
import com.google.gson.stream.JsonToken
import java.io.IOException

private val treeAdapter by lazy { Gson().getAdapter(JsonElement::class.java) }

/** Parses a caller's JSON, which an error calls [name]. `JsonParser` would take a stray word for a string. */
internal fun parseJson(name: String, text: String): JsonElement {
    try {
        val reader = JsonReader(text.reader())
        val value = treeAdapter.read(reader)
        require(reader.peek() == JsonToken.END_DOCUMENT) { "$name has more than one JSON value" }
        return value
    } catch (error: IOException) {
        throw IllegalArgumentException("$name is not valid JSON", error)
    }
}

/** A field whose value is null is left out. */
internal fun jsonObject(vararg fields: Pair<String, Any?>): JsonObject {
    val result = JsonObject()
    for ((name, value) in fields) {
        if (value != null) result.add(name, toJson(value))
    }
    return result
}

internal fun toJson(value: Any?): JsonElement = when (value) {
    null -> JsonNull.INSTANCE
    is JsonElement -> value
    is String -> JsonPrimitive(value)
    is Number -> JsonPrimitive(value)
    is Boolean -> JsonPrimitive(value)
    is List<*> -> JsonArray().apply { value.forEach { add(toJson(it)) } }
    else -> error("${value.javaClass} has no JSON form")
}

/** The field, unless it is absent or null. */
internal fun JsonObject.optional(name: String): JsonElement? = get(name)?.takeUnless { it.isJsonNull }

internal fun JsonObject.objects(name: String): List<JsonObject> =
    optional(name)?.asJsonArray?.map { it.asJsonObject }.orEmpty()

internal fun JsonObject.strings(name: String): List<String> = optional(name)?.asJsonArray?.map { it.asString }.orEmpty()
