package snapserve

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.last
import kotlinx.coroutines.flow.onEach
import kotlinx.coroutines.future.future
import java.util.concurrent.CompletableFuture
import java.util.concurrent.Executor
import java.util.function.Consumer

/**
 * [Snapserve] for Java. Each method returns a future at once, and does what the method of its name does there.
 *
 * Cancelling that future cancels the request. As always in Java, cancelling one that was derived from it does not.
 * Listeners are called, and futures are completed, on the executor, so never wait for a future on the executor's
 * only thread.
 *
 * @property snapserve the same process, for the parts of a program that are in Kotlin.
 * @param executor such as Android's `getMainExecutor()`. The default is a pool of background threads.
 */
public class SnapserveFutures
@JvmOverloads
constructor(public val snapserve: Snapserve, executor: Executor? = null) :
    AutoCloseable {
    private val scope = CoroutineScope(SupervisorJob() + (executor?.asCoroutineDispatcher() ?: Dispatchers.IO))

    /** See [Snapserve.isOpen]. */
    public val isOpen: Boolean get() = snapserve.isOpen

    /** Gives the binary's version, once the models that [Options] named are loaded. */
    public fun whenReady(): CompletableFuture<String> = scope.future { snapserve.awaitReady() }

    /** Gives the id of the model, once it is stored. See [Snapserve.pull]. */
    @JvmOverloads
    public fun pull(model: String, listener: PullListener = PullListener {}): CompletableFuture<String> =
        reporting(listener::onDone, listener::onError) {
            val events = snapserve.pull(model).onEach { if (it is PullEvent.Progress) listener.onProgress(it) }
            (events.last() as PullEvent.Done).id
        }

    /** See [Snapserve.models]. */
    public fun models(): CompletableFuture<List<Model>> = scope.future { snapserve.models() }

    /** See [Snapserve.load]. */
    @JvmOverloads
    public fun load(model: String, compute: String? = null, pin: Boolean = false): CompletableFuture<Void?> =
        withoutResult { snapserve.load(model, compute, pin) }

    /** See [Snapserve.unload]. */
    public fun unload(model: String): CompletableFuture<Void?> = withoutResult { snapserve.unload(model) }

    /** See [Snapserve.delete]. */
    public fun delete(model: String): CompletableFuture<Void?> = withoutResult { snapserve.delete(model) }

    /** See [Snapserve.devices]. */
    public fun devices(): CompletableFuture<List<Device>> = scope.future { snapserve.devices() }

    /** See [Snapserve.reply]. */
    public fun reply(request: ChatRequest): CompletableFuture<ChatReply> = scope.future { snapserve.reply(request) }

    /** Streams a model's reply to the listener, and gives it once it is whole. */
    public fun chat(request: ChatRequest, listener: ChatListener): CompletableFuture<ChatReply> =
        reporting(listener::onDone, listener::onError) {
            val events = snapserve.chat(request).onEach { event ->
                when (event) {
                    is ChatEvent.Text -> listener.onText(event.text)
                    is ChatEvent.Reasoning -> listener.onReasoning(event.text)
                    is ChatEvent.Call -> listener.onToolCall(event.call)
                    is ChatEvent.Done -> {}
                }
            }
            (events.last() as ChatEvent.Done).reply
        }

    /** See [Snapserve.embed]. */
    @JvmOverloads
    public fun embed(
        model: String,
        texts: List<String>,
        dimensions: Int? = null,
        compute: String? = null,
    ): CompletableFuture<Embeddings> {
        // The caller may change its list as soon as this returns.
        val copy = texts.toList()
        return scope.future { snapserve.embed(model, copy, dimensions, compute) }
    }

    /** See [Snapserve.request]. */
    @JvmOverloads
    public fun request(method: String, path: String, body: String? = null): CompletableFuture<String> =
        scope.future { snapserve.request(method, path, body) }

    /** Gives the consumer the JSON of each event. See [Snapserve.stream]. */
    public fun stream(path: String, body: String, onEvent: Consumer<String>): CompletableFuture<Void?> =
        withoutResult { snapserve.stream(path, body).collect { onEvent.accept(it) } }

    /** See [Snapserve.close]. */
    override fun close(): Unit = snapserve.close()

    /** Completes when the process is gone, whether it was closed or has died. */
    public fun whenEnded(): CompletableFuture<Void?> = withoutResult { snapserve.awaitEnd() }

    private fun withoutResult(work: suspend () -> Unit): CompletableFuture<Void?> = scope.future {
        work()
        null
    }

    private fun <T> reporting(onDone: (T) -> Unit, onError: (Exception) -> Unit, work: suspend () -> T) = scope.future {
        val result = try {
            work()
        } catch (error: Exception) {
            // Whoever cancelled the future wants no more calls.
            currentCoroutineContext().ensureActive()
            onError(error)
            throw error
        }
        ensureActive()
        result.also(onDone)
    }

    /** Starts snapserve. */
    public companion object {
        /** Returns at once, and starts the process in the background. If that fails, so does every call. */
        @JvmStatic
        @JvmOverloads
        public fun start(options: Options, executor: Executor? = null): SnapserveFutures =
            SnapserveFutures(Snapserve.start(options), executor)
    }
}
