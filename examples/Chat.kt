// Pulls a model if it is missing, and prints its reply as it is written.
//
//   Chat SNAPSERVE_BINARY MODEL [QUESTION]

import snapserve.ChatEvent
import snapserve.ChatRequest
import snapserve.Options
import snapserve.PullEvent
import snapserve.Snapserve
import java.io.File

suspend fun main(args: Array<String>) {
    require(args.size in 2..3) { "usage: Chat SNAPSERVE_BINARY MODEL [QUESTION]" }
    val (binary, model) = args
    val question = args.getOrElse(2) { "What is the capital of France?" }

    Snapserve.start(Options(File(binary))).use { snapserve ->
        snapserve.pull(model).collect { event ->
            if (event is PullEvent.Progress) System.err.println("${event.stage} ${event.percent ?: 0}%")
        }
        val request = ChatRequest(model) {
            user(question)
            temperature(0.0)
            maxTokens(200)
        }
        snapserve.chat(request).collect { event ->
            if (event is ChatEvent.Text) print(event.text)
            if (event is ChatEvent.Done) println("\n[on ${event.reply.device}]")
        }
    }
}
