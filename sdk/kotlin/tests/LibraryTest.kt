import com.google.gson.JsonParser
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Job
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.flow.collect
import kotlinx.coroutines.flow.last
import kotlinx.coroutines.launch
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import snapserve.ChatRequest
import snapserve.ModelNotFoundException
import snapserve.PullEvent
import snapserve.PullFailedException
import snapserve.Snapserve
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertTrue

/** Pulls from a local hub. There, a download from `stalls/` stops half way, unless it resumes an earlier one. */
class LibraryTest {
    @get:Rule
    val store = TemporaryFolder()

    private fun emptyStore() = options().dataDir(store.root)

    private suspend fun Snapserve.pullsUnderWay() =
        JsonParser.parseString(request("GET", "/v1/library")).asJsonObject["pulls"].asJsonArray.size()

    private suspend fun CoroutineScope.stalledPull(snapserve: Snapserve): Job {
        val begun = CompletableDeferred<PullEvent.Progress>()
        val job = launch {
            snapserve.pull("stalls/a").collect {
                if (it is PullEvent.Progress &&
                    it.completedBytes > 0
                ) {
                    begun.complete(it)
                }
            }
        }
        val progress = begun.await()
        assertEquals("downloading" to "m-Q4_0.gguf", progress.stage to progress.file)
        assertEquals(supplied("stalling").length(), progress.totalBytes)
        assertContains(0..50, progress.percent)
        return job
    }

    @Test
    fun `a model is pulled, loaded, unloaded and deleted`() = withSnapserve(emptyStore()) { snapserve ->
        val model = "org/tiny:Q4_0"
        val stages = mutableListOf<String>()
        snapserve.pull(model).collect { event ->
            when (event) {
                is PullEvent.Progress -> stages += "${event.stage} ${event.percent ?: 0}%"
                is PullEvent.Done -> stages += "stored as ${event.id}"
            }
        }
        assertEquals("stored as $model", stages.last())
        assertFalse(snapserve.models().single().isLoaded)

        snapserve.load(model, compute = "cpu", pin = true)
        val loaded = snapserve.models().filter { it.isLoaded }
        snapserve.unload(model)
        snapserve.delete(model)

        with(loaded.single()) {
            assertEquals(listOf(model, "llm", "cpu"), listOf(id, kind, engines.single().device))
            assertTrue(isPinned && canDelete && sizeBytes == supplied("tiny").length())
        }
        assertEquals(emptyList(), snapserve.models())
        assertFailsWith<ModelNotFoundException> { snapserve.load(model) }
    }

    @Test
    fun `a pull ends with its last collector, and the next resumes it`() = withSnapserve(emptyStore()) { snapserve ->
        coroutineScope {
            val first = stalledPull(snapserve)
            val second = stalledPull(snapserve)
            first.cancelAndJoin()
            assertEquals(1, snapserve.pullsUnderWay())
            second.cancelAndJoin()
            assertEquals(0, snapserve.pullsUnderWay())
        }
        assertEquals(PullEvent.Done("stalls/a:Q4_0"), snapserve.pull("stalls/a").last())
        assertEquals(1, snapserve.reply(ChatRequest("stalls/a") { user("go").maxTokens(1) }).usage.completionTokens)
    }

    @Test
    fun `a pull that is cancelled as it is sent does not go on`() = withSnapserve(emptyStore()) { snapserve ->
        snapserve.awaitReady()
        repeat(10) {
            coroutineScope {
                launch(start = CoroutineStart.UNDISPATCHED) { snapserve.pull("stalls/a").collect() }.cancel()
            }
            assertEquals(0, snapserve.pullsUnderWay())
        }
    }

    @Test
    fun `a pull that fails says why, and a stored model needs no hub`() {
        withSnapserve(emptyStore()) { snapserve ->
            assertContains(
                assertFailsWith<ModelNotFoundException> {
                    snapserve.pull("org/none").last()
                }.message!!,
                "org/none",
            )
            snapserve.pull("org/tiny").last()
        }
        withSnapserve(emptyStore().environment("HF_ENDPOINT", System.getProperty("no-hub"))) { snapserve ->
            assertEquals(PullEvent.Done("org/tiny:Q4_0"), snapserve.pull("org/tiny").last())
            val error = assertFailsWith<PullFailedException> { snapserve.pull("org/other").last() }
            assertContains(error.message!!, "org/other")
        }
    }
}
