package snapserve

/**
 * Follows a chat of [SnapserveFutures]. Its methods are called in order, one at a time. The last is [onDone] or
 * [onError], unless the chat is cancelled. If another one throws, that ends the chat and is its error.
 */
public interface ChatListener {
    /** Takes the next piece of the answer. */
    public fun onText(text: String) {}

    /** Takes the next piece of the reasoning that comes before the answer. */
    public fun onReasoning(text: String) {}

    /** Takes a whole call of a tool. */
    public fun onToolCall(call: ToolCall) {}

    /** Takes the whole reply, which the future then gives too. */
    public fun onDone(reply: ChatReply) {}

    /** Takes the failure, which the future then gives too. */
    public fun onError(error: Exception) {}
}

/** Follows a pull of [SnapserveFutures], by the rules of [ChatListener]. It may be written as a lambda. */
public fun interface PullListener {
    /** Takes the latest progress. */
    public fun onProgress(progress: PullEvent.Progress)

    /** Takes the id of the stored model, which the future then gives too. */
    public fun onDone(id: String) {}

    /** Takes the failure, which the future then gives too. */
    public fun onError(error: Exception) {}
}
