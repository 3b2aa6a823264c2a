import com.google.gson.JsonParser
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import org.junit.AfterClass
import org.junit.Test
import snapserve.ChatEvent
import snapserve.ChatRequest
import snapserve.ContextLengthException
import snapserve.DeviceUnavailableException
import snapserve.FinishReason
import snapserve.Image
import snapserve.Message
import snapserve.ModelNotFoundException
import snapserve.RequestException
import snapserve.Snapserve
import java.io.File
import java.io.FileNotFoundException
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertNotEquals
import kotlin.test.assertTrue

/** What real models say, through one process. */
class ChatTest {
    @Test
    fun `the pieces add up to the reply, and the next turn finds it cached`() = runBlocking {
        val conversation = mutableListOf(Message.user("What is the capital of France?"))
        val request = ChatRequest("smol") {
            messages(conversation)
            temperature(0.0)
            maxTokens(40)
        }
        val text = StringBuilder()
        snapserve.chat(request).collect { event ->
            when (event) {
                is ChatEvent.Text -> text.append(event.text)
                is ChatEvent.Done -> conversation += event.reply.toMessage()
                else -> {}
            }
        }
        assertContains(text, "Paris")
        assertEquals(text.toString(), conversation.last().text)

        val next = snapserve.reply(ChatRequest("smol") { messages(conversation).user("And of Italy?").maxTokens(3) })
        assertEquals(listOf("smol", "cpu"), listOf(next.model, next.device))
        assertEquals(FinishReason.LENGTH, next.finishReason)
        assertEquals(3, next.usage.completionTokens)
        assertContains(20..<next.usage.promptTokens, next.usage.cachedTokens)
        assertTrue(next.timings.firstTokenMillis >= next.timings.promptMillis)
        assertEquals(2000 / next.timings.decodeMillis, next.timings.decodeTokensPerSecond, 0.5)
    }

    @Test
    fun `every option is one that the server knows, and another is warned of`() = runBlocking {
        suspend fun story(seed: Long) = snapserve.reply(
            ChatRequest("smol") {
                system("Be odd.").user("Tell a story.").seed(seed).temperature(2.0).maxTokens(8).stop("zzz")
                topK(0).topP(0.99).minP(0.0).repetitionPenalty(1.1).presencePenalty(0.1).frequencyPenalty(0.1)
                compute("cpu").field("colour", "1")
            },
        )
        val first = story(1)
        assertContains(first.warnings.single(), "colour")
        assertEquals(first.text, story(1).text)
        assertNotEquals(first.text, story(2).text)
    }

    @Test
    fun `text that is not ASCII arrives whole, in both directions`() = runBlocking {
        val text = "Grüße, 東京 🦀\u2028\n!"
        val request =
            ChatRequest("smol") { user("Say \uD83E it.").grammar("root ::= \"${text.replace("\n", "\\n")}\"") }
        val pieces = snapserve.chat(request).toList().filterIsInstance<ChatEvent.Text>().map { it.text }
        assertEquals(text, pieces.joinToString(""))
        assertTrue(pieces.size > 1)

        val body = """{"model": "smol", "messages": [{"role": "user", "content": "東京 🦀 ${'\uD83E'}"}]}"""
        assertContains(snapserve.request("POST", "/v1/chat/completions/render", body), "東京 🦀 \uFFFD")
    }

    @Test
    fun `a schema is enforced`() = runBlocking {
        val schema = """{"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}"""
        val request = ChatRequest("smol") {
            user("Which city is the capital of France?")
            jsonSchema(schema)
            temperature(0.0)
        }
        val json = snapserve.reply(request).text
        assertEquals("Paris", JsonParser.parseString(json).asJsonObject["city"].asString)
    }

    @Test
    fun `a tool is called, and its result is used`() = runBlocking {
        val parameters = """{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}"""
        val chat = ChatRequest.Builder("granite")
            .tool("get_weather", "Gives the weather in a city.", parameters)
            .user("What is the weather in Paris?")
            .temperature(0.0)
        val reply = snapserve.reply(chat.build())
        chat.message(reply.toMessage())
        for (call in reply.toolCalls) {
            chat.message(Message.toolResult(call, """{"celsius": 23}"""))
        }
        val answer = snapserve.reply(chat.build()).text

        assertEquals(FinishReason.TOOL_CALLS, reply.finishReason)
        val call = reply.toolCalls.single()
        assertEquals("get_weather", call.name)
        assertEquals("Paris", JsonParser.parseString(call.arguments).asJsonObject["city"].asString)
        assertContains(answer, "23")
    }

    @Test
    fun `a call is an event only if it is whole`() = runBlocking {
        val chat = ChatRequest.Builder("granite").user("How warm is Oslo?").temperature(0.0)
        chat.tool("get_weather", "Gives the weather in a city.", WEATHER, strict = true).requireTool("get_weather")
        val (call, done) = snapserve.chat(chat.build()).toList()
        val whole = (done as ChatEvent.Done).reply
        assertEquals(ChatEvent.Call(whole.toolCalls.single()), call)

        val cut = snapserve.chat(chat.maxTokens(whole.usage.completionTokens - 6).build()).toList().single()
        assertEquals(FinishReason.LENGTH, (cut as ChatEvent.Done).reply.finishReason)
        assertTrue(whole.toolCalls.single().arguments.startsWith(cut.reply.toolCalls.single().arguments))
    }

    @Test
    fun `reasoning comes apart from the answer, and can be turned off`() = runBlocking {
        val chat = ChatRequest.Builder("reasoner").user("go").temperature(0.0).maxTokens(8)
        val events = snapserve.chat(chat.build()).toList()
        val reply = (events.last() as ChatEvent.Done).reply
        assertEquals(reply.reasoning, events.dropLast(1).joinToString("") { (it as ChatEvent.Reasoning).text })
        assertEquals(8, reply.usage.reasoningTokens)

        val direct = snapserve.reply(chat.think(false).build())
        assertTrue(reply.reasoning.isNotEmpty() && direct.reasoning.isEmpty() && direct.text.isNotEmpty())
    }

    @Test
    fun `a model reads an image`() = runBlocking {
        val photo = supplied("sign")
        val request = ChatRequest("vlm") {
            user("What word is written in the image?", Image.of(photo))
            temperature(0.0)
            maxTokens(12)
        }
        assertContains(snapserve.reply(request).text, "hotel", ignoreCase = true)

        suspend fun show(image: Image) = snapserve.reply(ChatRequest("vlm") { user("What is it?", image) })
        assertEquals(400, assertFailsWith<RequestException> { show(Image.of(ByteArray(3_000_000))) }.status)
        assertContains(assertFailsWith<FileNotFoundException> { show(Image.of(File("no.png"))) }.message!!, "no.png")
    }

    @Test
    fun `texts that mean the same have vectors that are alike`() = runBlocking {
        val texts = listOf("A man is eating food.", "Someone has a meal.", "The train is late.")
        val (eating, meal, train) = snapserve.embed("minilm", texts).vectors
        fun similarity(a: FloatArray, b: FloatArray) = a.indices.sumOf { a[it].toDouble() * b[it] }

        assertEquals(384, eating.size)
        assertEquals(1.0, similarity(eating, eating), 0.001)
        assertTrue(similarity(eating, meal) > similarity(eating, train) + 0.3)
        val short = snapserve.embed("minilm", listOf("x"), dimensions = 8, compute = "cpu")
        assertEquals(listOf(8, 3), listOf(short.vectors.single().size, short.tokens))
    }

    @Test
    fun `requests from many threads each get their own reply`() = runBlocking {
        val words = List(24) { "reply $it of many" }
        val replies = words.map { word ->
            async(Dispatchers.IO) { snapserve.reply(ChatRequest("smol") { user("Hi.").grammar("root ::= \"$word\"") }) }
        }
        assertEquals(words, replies.awaitAll().map { it.text })
    }

    @Test
    fun `a listed device can be chosen, and an absent one is an error`() = runBlocking {
        val (available, absent) = snapserve.devices().partition { it.isAvailable }
        val chat = ChatRequest.Builder("smol").user("Hi.").maxTokens(1)
        val reply = snapserve.reply(chat.compute(available.first().id).build())
        assertEquals("cpu", reply.device)

        assertFalse(absent.first { it.kind == "gpu" }.remedy.isNullOrEmpty())
        val error = assertFailsWith<DeviceUnavailableException> { snapserve.reply(chat.compute("gpu").build()) }
        assertEquals("device_unavailable", error.code)
    }

    @Test
    fun `an error has a type, and names its cause`() = runBlocking {
        val missing = assertFailsWith<ModelNotFoundException> { snapserve.reply(ChatRequest("größe") { user("Hi.") }) }
        assertContains(missing.message!!, "größe")
        val long = ChatRequest("smol") { user("word ".repeat(2000)) }
        assertContains(assertFailsWith<ContextLengthException> { snapserve.reply(long) }.message!!, "1024")
        val bad = assertFailsWith<RequestException> { snapserve.reply(ChatRequest("smol") { user("Hi.").topP(7.0) }) }
        assertEquals(400 to "top_p", bad.status to bad.param)
    }

    @Test
    fun `what cannot be sent is refused at once`() {
        fun refusal(configure: ChatRequest.Builder.() -> Unit) =
            assertFailsWith<IllegalArgumentException> { ChatRequest("smol", configure) }.message!!
        for (text in listOf("", "object", "{type: 1}", "{} {}", "{\"a\": 1")) {
            assertContains(refusal { jsonSchema(text) }, "the schema")
        }
        assertContains(refusal { temperature(Double.NaN) }, "temperature")
        assertContains(refusal { field("n", "2") }, "raw request")
    }

    @Test
    fun `any route can be called`() = runBlocking {
        val tokens = snapserve.request("POST", "/tokenize", """{"model": "smol", "content": "Hello"}""")
        val body = """{"model": "smol", "prompt": "1, 2, 3,", "temperature": 0, "max_tokens": 3, "stream": true}"""
        val events = snapserve.stream("/v1/completions", body).toList()

        assertEquals(1, JsonParser.parseString(tokens).asJsonObject["tokens"].asJsonArray.size())
        val choices = events.flatMap { JsonParser.parseString(it).asJsonObject["choices"].asJsonArray }
        assertEquals(" 4,", choices.joinToString("") { it.asJsonObject["text"].asString })
        assertContains(snapserve.stream("/v1/completions", body.replace("true", "false")).toList().single(), " 4,")
        assertFailsWith<IllegalArgumentException> { snapserve.request("POST", "/v1/completions", body) }
        assertContains(snapserve.request("GET", "/metrics"), "\nsnapserve_")
    }

    @Test
    fun `a raw request that makes no sense fails alone`() = runBlocking {
        suspend fun status(method: String, path: String, body: String? = null) =
            assertFailsWith<RequestException> { snapserve.request(method, path, body) }.status
        assertEquals(404, status("GET", "/nowhere"))
        assertEquals(400, status("G T", "no path"))
        assertEquals(400, status("POST", "/v1/completions", "[".repeat(200) + "]".repeat(200)))
        assertEquals(404, status("POST", "/api/show", """{"model": "none"}"""))
        assertTrue(snapserve.models().isNotEmpty())
    }

    companion object {
        private val snapserve =
            Snapserve.start(options("smol", "granite", "vlm", "minilm", "reasoner").contextLength(1024).build())

        @JvmStatic
        @AfterClass
        fun stop() = runBlocking {
            snapserve.close()
            snapserve.awaitEnd()
        }
    }
}
