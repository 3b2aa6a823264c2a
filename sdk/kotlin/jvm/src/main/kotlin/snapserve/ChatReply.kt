package snapserve

/** What a chat reports as it goes. The last event is always [Done]. */
public sealed interface ChatEvent {
    /** The next piece of the answer. It never ends within a character. */
    public data class Text(val text: String) : ChatEvent

    /** The next piece of the reasoning that comes before the answer. */
    public data class Reasoning(val text: String) : ChatEvent

    /** A whole call of a tool. Calls come just before [Done], and not if the token limit cut the reply off. */
    public data class Call(val call: ToolCall) : ChatEvent

    /** The reply is complete. */
    public data class Done(val reply: ChatReply) : ChatEvent
}

/** Why a reply ended. */
public enum class FinishReason {
    /** The model ended it, or wrote a text of [ChatRequest.Builder.stop]. */
    STOP,

    /** It reached the token limit or the end of the context, so its JSON or its last call may be incomplete. */
    LENGTH,

    /** The model waits for the results of [ChatReply.toolCalls]. */
    TOOL_CALLS,
}

/**
 * A whole reply.
 *
 * @property model the id of the model that answered.
 * @property device the device that it ran on, such as `cpu`.
 * @property warnings a sentence for each thing that was done otherwise than was asked.
 */
public data class ChatReply(
    val text: String,
    val reasoning: String,
    val toolCalls: List<ToolCall>,
    val finishReason: FinishReason,
    val usage: Usage,
    val timings: Timings,
    val model: String,
    val device: String,
    val warnings: List<String>,
) {
    /** Gives the reply as a turn, with which the conversation goes on. */
    public fun toMessage(): Message = Message("assistant", text, reasoning = reasoning, toolCalls = toolCalls)
}

/**
 * The tokens of a request.
 *
 * @property cachedTokens those of the [promptTokens] that came from the cache.
 * @property reasoningTokens those of the [completionTokens] that were reasoning.
 */
public data class Usage(
    val promptTokens: Int,
    val cachedTokens: Int,
    val completionTokens: Int,
    val reasoningTokens: Int,
)

/**
 * How long a request took.
 *
 * @property queueMillis from being queued to the start of its prompt, with any loading of the model.
 * @property firstTokenMillis from its arrival to the first token.
 * @property promptMillis from the start of its prompt to the first token.
 * @property decodeMillis from the first token to the last.
 */
public data class Timings(
    val queueMillis: Double,
    val firstTokenMillis: Double,
    val promptMillis: Double,
    val promptTokensPerSecond: Double,
    val decodeMillis: Double,
    val decodeTokensPerSecond: Double,
)
