package snapserve

import com.google.gson.JsonObject
import java.io.File
import java.util.Base64

/** A picture for a model that can see: PNG, JPEG, WebP, GIF or BMP. The format is told from the data. */
public class Image private constructor(private val read: () -> ByteArray) {
    internal fun toJson(): JsonObject {
        val url = "data:application/octet-stream;base64," + Base64.getEncoder().encodeToString(read())
        return jsonObject("type" to "image_url", "image_url" to jsonObject("url" to url))
    }

    /** Makes images. */
    public companion object {
        /** Takes the bytes of an image file. They are not copied, so they must not change. */
        @JvmStatic
        public fun of(bytes: ByteArray): Image = Image { bytes }

        /** Takes a file, which each request reads in the background. If that fails, so does the request. */
        @JvmStatic
        public fun of(file: File): Image = Image { file.readBytes() }
    }
}

/**
 * A model's request to call a tool.
 *
 * @property id what [Message.toolResult] names the call by.
 * @property arguments a JSON object, as text.
 */
public data class ToolCall(val id: String, val name: String, val arguments: String)

/**
 * One turn of a chat. snapserve keeps no conversation, so each request has all of the turns. Those that it has
 * seen before come from its cache.
 *
 * @property role `system`, `user`, `assistant` or `tool`.
 */
public class Message internal constructor(
    public val role: String,
    public val text: String,
    private val images: List<Image> = emptyList(),
    private val reasoning: String = "",
    private val toolCalls: List<ToolCall> = emptyList(),
    private val toolCallId: String? = null,
) {
    /** It may read files. */
    internal fun toJson(): JsonObject {
        val parts = images.map { it.toJson() } + jsonObject("type" to "text", "text" to text)
        val calls = toolCalls.map { call ->
            val function = jsonObject("name" to call.name, "arguments" to call.arguments)
            jsonObject("id" to call.id, "type" to "function", "function" to function)
        }
        return jsonObject(
            "role" to role,
            "content" to if (images.isEmpty()) text else parts,
            "reasoning_content" to reasoning.ifEmpty { null },
            "tool_calls" to calls.ifEmpty { null },
            "tool_call_id" to toolCallId,
        )
    }

    /** Makes messages. */
    public companion object {
        /** Instructions for the model. */
        @JvmStatic
        public fun system(text: String): Message = Message("system", text)

        /** What the user says. The model sees the images before the text. */
        @JvmStatic
        public fun user(text: String, vararg images: Image): Message = Message("user", text, images.toList())

        /** An earlier reply, as of a conversation that was saved. [ChatReply.toMessage] also keeps reasoning. */
        @JvmStatic
        public fun assistant(text: String, vararg toolCalls: ToolCall): Message =
            Message("assistant", text, toolCalls = toolCalls.toList())

        /** What a tool gave. It follows the assistant's message that has the call. */
        @JvmStatic
        public fun toolResult(call: ToolCall, result: String): Message = Message("tool", result, toolCallId = call.id)
    }
}
