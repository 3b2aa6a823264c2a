// What tests/e2e/test_kotlin.py gives these tests, and what they share.

@file:JvmName("Supplies")

import kotlinx.coroutines.delay
import kotlinx.coroutines.runBlocking
import snapserve.ChatRequest
import snapserve.Options
import snapserve.Snapserve
import java.io.File

const val WEATHER = """{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}"""

fun supplied(name: String): File = File(checkNotNull(System.getProperty(name)) { "pytest did not supply $name" })

/** For the binary under test, with the supplied models of these names loaded at start. */
fun options(vararg models: String): Options.Builder =
    Options.Builder(supplied("binary")).apply { models.forEach { model(supplied(it).path) } }

/** A request that runs until it is cancelled, given a long context. */
fun endless(model: String): ChatRequest = ChatRequest(model) { user("Count.").field("ignore_eos", "true") }

/** Runs a test, and leaves no process behind. */
fun withSnapserve(options: Options.Builder, test: suspend (Snapserve) -> Unit) = runBlocking {
    val snapserve = Snapserve.start(options.build())
    try {
        test(snapserve)
    } finally {
        snapserve.close()
        snapserve.awaitEnd()
    }
}

/** pytest's time limit ends a hang. */
suspend fun eventually(condition: suspend () -> Boolean) {
    while (!condition()) delay(10)
}

suspend fun Snapserve.running(): Int = models().flatMap { it.engines }.sumOf { it.running + it.waiting }

fun child(): ProcessHandle = ProcessHandle.current().children().toList().single()
