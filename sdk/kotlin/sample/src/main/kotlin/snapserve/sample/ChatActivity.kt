package snapserve.sample

import android.app.Activity
import android.os.Bundle
import android.os.Handler
import android.os.Looper
import android.text.method.ScrollingMovementMethod
import android.view.View
import android.widget.Button
import android.widget.ProgressBar
import android.widget.TextView
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.cancel
import kotlinx.coroutines.launch
import snapserve.ChatEvent
import snapserve.ChatRequest
import snapserve.Message
import snapserve.PullEvent
import snapserve.Snapserve
import snapserve.SnapserveException
import snapserve.android.AndroidOptions
import java.util.concurrent.Executor

/** Pulls a model with its progress shown, and streams a chat with it. The one button sends, or stops. */
class ChatActivity : Activity() {
    // An app that has AndroidX would use `lifecycleScope`, and keep the chat in a ViewModel.
    private val mainThread = Handler(Looper.getMainLooper())
    private val scope = CoroutineScope(SupervisorJob() + Executor { mainThread.post(it) }.asCoroutineDispatcher())

    private val modelName: TextView by view(R.id.model)
    private val progress: ProgressBar by view(R.id.progress)
    private val status: TextView by view(R.id.status)
    private val transcript: TextView by view(R.id.transcript)
    private val question: TextView by view(R.id.question)
    private val button: Button by view(R.id.send)

    private val conversation = ArrayList<Message>()
    private var running: Snapserve? = null
    private var turn: Job? = null

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        setContentView(R.layout.chat)
        transcript.movementMethod = ScrollingMovementMethod()
        button.setOnClickListener { if (turn?.isCompleted == false) stop() else send() }
    }

    override fun onDestroy() {
        scope.cancel()
        running?.close()
        super.onDestroy()
    }

    /** Android may kill the process while the app is in the background, so it is started whenever it is gone. */
    private fun snapserve(): Snapserve {
        running?.let { if (it.isOpen) return it }
        val options = AndroidOptions.builder(this).contextLength(4096).build()
        return Snapserve.start(options).also { running = it }
    }

    private fun stop() {
        turn?.cancel()
        status.setText(R.string.stopped)
    }

    private fun send() {
        val model = modelName.text.toString().trim()
        val text = question.text.toString().ifBlank { return }
        turn = scope.launch {
            button.setText(R.string.stop)
            try {
                pull(model)
                chat(model, Message.user(text))
            } catch (error: SnapserveException) {
                status.text = error.message
            } finally {
                progress.visibility = View.INVISIBLE
                button.setText(R.string.send)
            }
        }
    }

    private suspend fun pull(model: String) {
        snapserve().pull(model).collect { event ->
            if (event is PullEvent.Progress) {
                progress.visibility = View.VISIBLE
                progress.isIndeterminate = event.percent == null
                progress.progress = event.percent ?: 0
                status.text = listOfNotNull(event.stage, event.file).joinToString(" ")
            }
        }
        progress.visibility = View.INVISIBLE
    }

    private suspend fun chat(model: String, message: Message) {
        question.text = ""
        status.setText(R.string.answering)
        transcript.append(getString(R.string.turn, message.text))
        try {
            snapserve().chat(ChatRequest(model) { messages(conversation + message) }).collect { event ->
                if (event is ChatEvent.Text) transcript.append(event.text)
                if (event is ChatEvent.Done) {
                    val reply = event.reply
                    conversation += listOf(message, reply.toMessage())
                    status.text = getString(R.string.speed, reply.timings.decodeTokensPerSecond, reply.device)
                }
            }
        } finally {
            transcript.append("\n\n")
        }
    }

    private inline fun <reified T : View> view(id: Int) = lazy {
        val found: View = findViewById(id)
        found as T
    }
}
