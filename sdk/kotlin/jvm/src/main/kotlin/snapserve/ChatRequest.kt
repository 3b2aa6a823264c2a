package snapserve

import com.google.gson.JsonObject

/** The library sets these, or could not report a reply that they have changed. */
private val OWN_FIELDS = setOf("model", "messages", "stream", "stream_options", "n", "functions")

/** What to ask a model. Make one with [Builder], or in Kotlin with the function [ChatRequest]. */
public class ChatRequest private constructor(private val messages: List<Message>, private val fields: JsonObject) {
    /** It may read files. */
    internal fun toJson(): JsonObject = fields.deepCopy().apply {
        add("messages", toJson(messages.map { it.toJson() }))
        add("stream_options", jsonObject("include_usage" to true))
        addProperty("stream", true)
    }

    /**
     * Collects a request. A sampling option that is not set has the model's own default. A method that takes JSON
     * throws [IllegalArgumentException] if the text is not JSON.
     *
     * @param model the id of a stored model, or of one that [Options] named. A file's id is its name without
     *   `.gguf`. With null, the only model that was named at start answers.
     */
    public class Builder
    @JvmOverloads
    constructor(model: String? = null) {
        private val messages = ArrayList<Message>()
        private val tools = ArrayList<JsonObject>()
        private val fields = jsonObject("model" to model)

        /** Adds a turn. */
        public fun message(message: Message): Builder = apply { messages += message }

        /** Adds the turns of a conversation. */
        public fun messages(conversation: Iterable<Message>): Builder = apply { messages += conversation }

        /** Adds instructions for the model. */
        public fun system(text: String): Builder = message(Message.system(text))

        /** Adds a turn of the user's. */
        public fun user(text: String, vararg images: Image): Builder = message(Message.user(text, *images))

        /** Sets the device: `auto`, `cpu`, `gpu`, `npu`, or a [Device.id]. An absent one fails the request. */
        public fun compute(device: String): Builder = set("compute", device)

        /** Limits the reply, reasoning included. The default is the room that is left in the context. */
        public fun maxTokens(tokens: Int): Builder = set("max_tokens", tokens)

        /** Sets how freely tokens are chosen. 0 always takes the likeliest. */
        public fun temperature(value: Double): Builder = set("temperature", value)

        /** Samples from so many of the likeliest tokens. 0 is all. */
        public fun topK(tokens: Int): Builder = set("top_k", tokens)

        /** Samples from the likeliest tokens that together have this probability. */
        public fun topP(value: Double): Builder = set("top_p", value)

        /** Drops the tokens below this share of the likeliest one's probability. */
        public fun minP(value: Double): Builder = set("min_p", value)

        /** Scales down the logits of recent tokens. 1 leaves them. */
        public fun repetitionPenalty(value: Double): Builder = set("repetition_penalty", value)

        /** Lowers the logit of every token that is already in the reply. */
        public fun presencePenalty(value: Double): Builder = set("presence_penalty", value)

        /** Lowers a token's logit once for each time that it is in the reply. */
        public fun frequencyPenalty(value: Double): Builder = set("frequency_penalty", value)

        /** Makes the sampling repeatable. */
        public fun seed(seed: Long): Builder = set("seed", seed)

        /** Ends the reply before any of these texts. */
        public fun stop(vararg texts: String): Builder = set("stop", texts.toList())

        /** Sets whether a model that can reason does so before it answers. */
        public fun think(isOn: Boolean): Builder = set("enable_think", isOn)

        /** Holds the reply's text to this JSON schema. */
        public fun jsonSchema(schema: String): Builder {
            val format = jsonObject("name" to "reply", "schema" to parseJson("the schema", schema))
            return set("response_format", jsonObject("type" to "json_schema", "json_schema" to format))
        }

        /** Holds the reply's text to this grammar, in llama.cpp's GBNF. */
        public fun grammar(gbnf: String): Builder = set("grammar", gbnf)

        /**
         * Offers the model a tool.
         *
         * @param parameters the JSON schema of its arguments.
         * @param strict whether the arguments are held to all of that schema, and validated.
         */
        @JvmOverloads
        public fun tool(name: String, description: String, parameters: String, strict: Boolean = false): Builder {
            val function = jsonObject(
                "name" to name,
                "description" to description,
                "parameters" to parseJson("the schema of the tool $name", parameters),
                "strict" to strict.takeIf { it },
            )
            tools += jsonObject("type" to "function", "function" to function)
            return set("tools", tools)
        }

        /** Makes the model call the tool of this name, or with null any of the tools. */
        @JvmOverloads
        public fun requireTool(name: String? = null): Builder {
            if (name == null) return set("tool_choice", "required")
            return set("tool_choice", jsonObject("type" to "function", "function" to jsonObject("name" to name)))
        }

        /**
         * Sets another field of the HTTP API's chat request to a JSON value, as in `field("ngl", "20")`. For several
         * choices, use [Snapserve.request].
         */
        public fun field(name: String, json: String): Builder {
            require(name !in OWN_FIELDS) { "the field $name can be set only in a raw request" }
            return set(name, parseJson("the field $name", json))
        }

        /** Gives the request as it is now. It can be sent any number of times. */
        public fun build(): ChatRequest = ChatRequest(messages.toList(), fields.deepCopy())

        private fun set(name: String, value: Any): Builder = apply {
            require(value !is Double || value.isFinite()) { "$name is $value, and must be a finite number" }
            fields.add(name, toJson(value))
        }
    }
}

/** Makes a request for this model, or with null for the only one that was named at start. */
@JvmSynthetic
public fun ChatRequest(model: String? = null, configure: ChatRequest.Builder.() -> Unit): ChatRequest =
    ChatRequest.Builder(model).apply(configure).build()
