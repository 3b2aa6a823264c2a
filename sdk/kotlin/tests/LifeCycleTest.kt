import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.flow.collect
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.launch
import kotlinx.coroutines.withTimeoutOrNull
import org.junit.Test
import snapserve.ChatRequest
import snapserve.ClosedException
import snapserve.LogLevel
import snapserve.LogRecord
import snapserve.Options
import snapserve.ProcessEndedException
import snapserve.QueueFullException
import snapserve.StartException
import java.io.File
import java.util.concurrent.CopyOnWriteArrayList
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** Starting, cancelling, closing and dying. */
class LifeCycleTest {
    private val short = ChatRequest("smol") { user("Hi.").maxTokens(2) }

    private fun smol() = options("smol").contextLength(8192)

    @Test
    fun `cancelling frees the engine, whether the request runs or waits`() {
        val log = CopyOnWriteArrayList<LogRecord>()
        val options = smol().setting("parallel", "1").setting("max-queue", "1").logListener { log += it }
        withSnapserve(options) { snapserve ->
            coroutineScope {
                val first = launch { snapserve.reply(endless("smol")) }
                eventually { snapserve.running() == 1 }
                val second = launch { snapserve.chat(endless("smol")).collect() }
                eventually { snapserve.running() == 2 }
                assertFailsWith<QueueFullException> { snapserve.reply(short) }
                second.cancelAndJoin()
                eventually { snapserve.running() == 1 }
                first.cancelAndJoin()
            }
            // A collector that has had enough cancels too.
            snapserve.chat(endless("smol")).first()
            eventually { snapserve.running() == 0 }
            assertEquals(2, snapserve.reply(short).usage.completionTokens)
        }
        // Had they run to their end, the engine would have become free too.
        val outcomes = log.map { it.message }.filter { it in setOf("cancelled", "finished") }
        assertEquals(listOf("cancelled", "cancelled", "cancelled", "finished"), outcomes, log.toString())
    }

    @Test
    fun `a collector that stands still holds up no other call`() = withSnapserve(options("tiny")) { snapserve ->
        val long = ChatRequest { user("go").field("ignore_eos", "true").maxTokens(900) }
        val goOn = CompletableDeferred<Unit>()
        coroutineScope {
            val begun = CompletableDeferred<Unit>()
            launch { snapserve.chat(long).collect { if (begun.complete(Unit)) goOn.await() } }
            begun.await()
            assertEquals(900, snapserve.reply(long).usage.completionTokens)
            goOn.complete(Unit)
        }
    }

    @Test
    fun `a killed process fails every open call, and every later one`() = withSnapserve(smol()) { snapserve ->
        val errors = coroutineScope {
            val calls =
                List(3) { async { assertFailsWith<ProcessEndedException> { snapserve.reply(endless("smol")) } } }
            eventually { snapserve.running() == 3 }
            child().destroyForcibly()
            calls.awaitAll()
        }
        for (error in errors + assertFailsWith<ProcessEndedException> { snapserve.models() }) {
            assertContains(error.message!!, "status 137 (signal 9)")
        }
        assertFalse(snapserve.isOpen)
    }

    @Test
    fun `closing fails the open calls, and ends every process`() = withSnapserve(smol()) { snapserve ->
        val processes = coroutineScope {
            launch { assertFailsWith<ClosedException> { snapserve.reply(endless("smol")) } }
            eventually { snapserve.running() == 1 }
            assertTrue(snapserve.isOpen)
            (child().descendants().toList() + child()).also { snapserve.close() }
        }
        assertFailsWith<ClosedException> { snapserve.reply(short) }
        snapserve.awaitEnd()
        assertTrue(processes.size > 1 && !processes.last().isAlive)
        eventually { processes.none { it.info().command().isPresent } }
    }

    @Test
    fun `closing does not wait for a model that is being fetched`() =
        withSnapserve(options().model("stalls/start")) { snapserve ->
            assertEquals(null, withTimeoutOrNull(300) { snapserve.awaitReady() })
            snapserve.close()
            assertFailsWith<ClosedException> { snapserve.awaitReady() }
            snapserve.awaitEnd()
            assertEquals(0, ProcessHandle.current().children().count())
        }

    @Test
    fun `a failure to start names its cause in every call`() {
        val causes = mapOf(
            Options.Builder(File("/no/snapserve")) to "/no/snapserve",
            Options.Builder(File("echo")) to "could not be read",
            options().setting("colour", "red") to "--colour",
            options().compute("abacus") to "abacus",
            options().model("/no/model.gguf") to "/no/model.gguf",
        )
        for ((options, cause) in causes) {
            withSnapserve(options) { snapserve ->
                assertContains(assertFailsWith<StartException> { snapserve.models() }.message!!, cause)
                assertContains(assertFailsWith<StartException> { snapserve.awaitReady() }.message!!, cause)
                assertFalse(snapserve.isOpen)
            }
        }
    }

    @Test
    fun `the log goes on after its listener has thrown`() {
        val log = CopyOnWriteArrayList<LogRecord>()
        val options = options("tiny").logListener { record ->
            log += record
            check(log.size > 1) { "this listener fails on purpose" }
        }
        withSnapserve(options) { snapserve ->
            assertEquals(System.getProperty("version"), snapserve.awaitReady())
            snapserve.reply(ChatRequest { user("go").maxTokens(1).field("colour", "1") })
        }
        assertTrue(log.drop(1).any { it.level == LogLevel.INFO && it.fields["model"] == "tiny" }, log.toString())
    }
}
