package snapserve

import com.google.gson.JsonObject

/** Turns the chunks of one streamed chat into events, and adds them up to its reply. */
internal class ChunkReader {
    private val text = StringBuilder()
    private val reasoning = StringBuilder()
    private val calls = sortedMapOf<Int, ToolCall>()
    private val warnings = ArrayList<String>()
    private var finishReason = FinishReason.STOP

    /** The latest value of each field of a chunk. The timings and the usage come in different chunks. */
    private val latest = JsonObject()

    fun read(chunk: JsonObject): List<ChatEvent> = buildList {
        for ((name, value) in chunk.entrySet()) {
            if (!value.isJsonNull) latest.add(name, value)
        }
        warnings += chunk.strings("warnings")
        for (choice in chunk.objects("choices")) {
            val delta = choice["delta"].asJsonObject
            piece(delta, "reasoning_content", reasoning)?.let { add(ChatEvent.Reasoning(it)) }
            piece(delta, "content", text)?.let { add(ChatEvent.Text(it)) }
            delta.objects("tool_calls").forEach(::addToCall)
            when (choice.optional("finish_reason")?.asString) {
                "length" -> finishReason = FinishReason.LENGTH
                "tool_calls" -> finishReason = FinishReason.TOOL_CALLS
            }
        }
    }

    /** The last events. Calls wait until now, because a strict tool's arguments are validated at the end. */
    fun finish(): List<ChatEvent> {
        val reply = ChatReply(
            text = text.toString(),
            reasoning = reasoning.toString(),
            toolCalls = calls.values.toList(),
            finishReason = finishReason,
            usage = usage(latest["usage"].asJsonObject),
            timings = timings(latest["timings"].asJsonObject),
            model = latest["model"].asString,
            device = latest["device"].asString,
            warnings = warnings,
        )
        val wholeCalls = if (finishReason == FinishReason.LENGTH) emptyList() else reply.toolCalls
        return wholeCalls.map(ChatEvent::Call) + ChatEvent.Done(reply)
    }

    private fun piece(delta: JsonObject, name: String, whole: StringBuilder): String? =
        delta.optional(name)?.asString?.ifEmpty { null }?.also { whole.append(it) }

    /** Only a call's first delta has its id and its name. */
    private fun addToCall(delta: JsonObject) {
        val index = delta["index"].asInt
        val function = delta["function"].asJsonObject
        val call = calls[index] ?: ToolCall(delta["id"].asString, function["name"].asString, "")
        calls[index] = call.copy(arguments = call.arguments + function.optional("arguments")?.asString.orEmpty())
    }
}

private fun usage(json: JsonObject) = Usage(
    promptTokens = json["prompt_tokens"].asInt,
    cachedTokens = json["prompt_tokens_details"].asJsonObject["cached_tokens"].asInt,
    completionTokens = json["completion_tokens"].asInt,
    reasoningTokens = json["completion_tokens_details"].asJsonObject["reasoning_tokens"].asInt,
)

private fun timings(json: JsonObject) = Timings(
    queueMillis = json["queue_ms"].asDouble,
    firstTokenMillis = json["ttft_ms"].asDouble,
    promptMillis = json["prompt_ms"].asDouble,
    promptTokensPerSecond = json["prompt_per_second"].asDouble,
    decodeMillis = json["predicted_ms"].asDouble,
    decodeTokensPerSecond = json["predicted_per_second"].asDouble,
)
