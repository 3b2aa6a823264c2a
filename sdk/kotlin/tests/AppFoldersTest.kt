import com.google.gson.JsonParser
import org.junit.Rule
import org.junit.Test
import org.junit.rules.TemporaryFolder
import snapserve.AppFolders
import snapserve.ChatRequest
import snapserve.Options
import snapserve.Snapserve
import snapserve.StartException
import java.io.File
import java.nio.file.Files
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertNotEquals

/** Starts the dynamic build from one flat folder, as Android would have extracted it. */
class AppFoldersTest {
    @get:Rule
    val app = TemporaryFolder()

    private val testThread = Thread.currentThread()

    private fun inApp(libraries: File) = Options.Builder(
        object : AppFolders {
            override val nativeLibraries = libraries
            override val cache = app.root

            // Android's getter makes the folder, which the main thread must not do.
            override val files get() = app.root.resolve("no_backup").also {
                assertNotEquals(testThread, Thread.currentThread())
            }
        },
    )

    /** The files that the engine on this device has loaded. */
    private suspend fun Snapserve.mappedOn(device: String): String {
        val engines = JsonParser.parseString(request("GET", "/v1/engines")).asJsonObject["data"].asJsonArray
        val engine = engines.map { it.asJsonObject }.single { it["device"].asString == device }
        return File("/proc/${engine["pid"]}/maps").readText()
    }

    @Test
    fun `only the engine of an accelerator loads its module, and models are stored in the app`() {
        val options = inApp(supplied("libraries")).setting("rpc", System.getProperty("rpc"))
        withSnapserve(options.model("org/tiny").compute("cpu")) { snapserve ->
            val chat = ChatRequest.Builder().user("go").maxTokens(2)
            assertEquals("cpu", snapserve.reply(chat.build()).device)
            assertFalse("libsnapserve_module_" in snapserve.mappedOn("cpu"))

            val accelerator = snapserve.devices().single { it.isAvailable && it.kind != "cpu" }
            assertEquals("gpu", snapserve.reply(chat.compute(accelerator.id).build()).device)
            assertContains(snapserve.mappedOn("gpu"), "libsnapserve_module_ggml-rpc.so")

            val variables = File("/proc/${child().pid()}/environ").readText().split('\u0000')
            assertContains(variables, "TMPDIR=${app.root}")
            assertContains(variables, "HOME=${app.root}/no_backup/snapserve")
        }
        assertEquals(1, app.root.resolve("no_backup/snapserve/data").walk().count { it.name == "m-Q4_0.gguf" })
    }

    @Test
    fun `the links follow an update of the app`() {
        val modules = app.newFolder("no_backup", "snapserve", "modules").toPath()
        for (name in listOf("libggml-rpc.so", "libggml-dropped.so")) {
            Files.createSymbolicLink(modules.resolve(name), app.root.resolve("old-version/$name").toPath())
        }
        repeat(2) {
            withSnapserve(inApp(supplied("libraries"))) { it.awaitReady() }
            val links = modules.toFile().listFiles()!!.associate { it.name to it.canonicalFile }
            val expected = listOf("ggml-opencl.so", "ggml-rpc.so")
                .associate { "lib$it" to supplied("libraries").resolve("libsnapserve_module_$it").canonicalFile }
            assertEquals(expected, links)
        }
    }

    @Test
    fun `an app whose libraries were not extracted is told how to build`() = withSnapserve(inApp(app.root)) {
        assertContains(assertFailsWith<StartException> { it.awaitReady() }.message!!, "useLegacyPackaging = true")
    }
}
