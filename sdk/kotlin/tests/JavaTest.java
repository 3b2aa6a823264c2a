import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.BooleanSupplier;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import snapserve.ChatListener;
import snapserve.ChatReply;
import snapserve.ChatRequest;
import snapserve.ClosedException;
import snapserve.Model;
import snapserve.ModelNotFoundException;
import snapserve.Options;
import snapserve.ProcessEndedException;
import snapserve.SnapserveFutures;
import snapserve.ToolCall;

/** The form for Java, with one thread as its executor, as Android's main thread would be. */
public final class JavaTest {
    @Rule
    public final TemporaryFolder store = new TemporaryFolder();

    private final ExecutorService executor = Executors.newSingleThreadExecutor(work -> new Thread(work, "ui"));
    private SnapserveFutures snapserve;

    /** Notes each call, and the thread that made it. */
    private static class Recorder implements ChatListener {
        final List<Object> calls = new CopyOnWriteArrayList<>();

        private void note(Object value) {
            calls.add(Thread.currentThread().getName().startsWith("ui") ? value : "on another thread");
        }

        Object last() {
            return calls.get(calls.size() - 1);
        }

        @Override
        public void onText(String text) {
            note(text);
        }

        @Override
        public void onReasoning(String text) {
            note("reasoning");
        }

        @Override
        public void onToolCall(ToolCall call) {
            note(call);
        }

        @Override
        public void onDone(ChatReply reply) {
            note(reply);
        }

        @Override
        public void onError(Exception error) {
            note(error);
        }
    }

    @Before
    public void start() {
        Options options = Supplies.options().dataDir(store.getRoot()).contextLength(8192)
            .setting("models-dir", Supplies.supplied("models").getPath()).build();
        snapserve = SnapserveFutures.start(options, executor);
    }

    @After
    public void stop() {
        snapserve.close();
        snapserve.whenEnded().join();
        executor.shutdown();
    }

    private static Throwable failure(CompletableFuture<?> future) {
        return assertThrows(CompletionException.class, future::join).getCause();
    }

    private static void eventually(BooleanSupplier condition) throws InterruptedException {
        while (!condition.getAsBoolean()) {
            Thread.sleep(10);
        }
    }

    private void assertTheEngineWasFreed() throws InterruptedException {
        eventually(() -> snapserve.models().join().stream()
            .flatMap(model -> model.getEngines().stream()).allMatch(engine -> engine.getRunning() == 0));
        // Had the request run to its end, the engine would have become free too.
        String metrics = snapserve.request("GET", "/metrics").join();
        assertTrue(metrics, metrics.matches("(?s).*request_cancellations_total\\{[^}]*} 1\n.*"));
    }

    @Test
    public void theListenerGetsEverythingInOrderOnTheExecutor() {
        Recorder text = new Recorder();
        ChatRequest greeting = new ChatRequest.Builder("smol").user("Hi.").grammar("root ::= \"Grüße, 東京 🦀\"").build();
        ChatReply reply = snapserve.chat(greeting, text).join();
        assertSame(reply, text.calls.remove(text.calls.size() - 1));
        assertEquals("Grüße, 東京 🦀", text.calls.stream().map(String.class::cast).reduce("", String::concat));

        Recorder tool = new Recorder();
        ChatRequest.Builder weather = new ChatRequest.Builder("granite").user("How warm is Oslo?").temperature(0);
        weather.tool("get_weather", "Gives the weather in a city.", Supplies.WEATHER).requireTool();
        reply = snapserve.chat(weather.build(), tool).join();
        assertEquals(Arrays.asList(reply.getToolCalls().get(0), reply), tool.calls);

        Recorder thought = new Recorder();
        ChatRequest riddle = new ChatRequest.Builder("reasoner").user("go").temperature(0).maxTokens(8).build();
        snapserve.chat(riddle, thought).join();
        assertEquals("reasoning", thought.calls.get(0));
    }

    @Test
    public void cancellingTheFutureFreesTheEngineAndSilencesTheListener() throws Exception {
        ChatRequest request = Supplies.endless("smol");
        Recorder listener = new Recorder();
        CompletableFuture<ChatReply> chat = snapserve.chat(request, listener);
        eventually(() -> !listener.calls.isEmpty());
        int callsAtCancel = executor.submit(() -> {
            chat.cancel(true);
            return listener.calls.size();
        }).get();
        assertTheEngineWasFreed();
        assertEquals(callsAtCancel, listener.calls.size());
    }

    @Test
    public void listenerThatThrowsEndsItsChat() throws InterruptedException {
        Recorder listener = new Recorder() {
            @Override
            public void onText(String text) {
                throw new IllegalStateException("no room");
            }
        };
        assertEquals("no room", failure(snapserve.chat(Supplies.endless("smol"), listener)).getMessage());
        assertTrue(listener.last() instanceof IllegalStateException);
        assertTheEngineWasFreed();
    }

    @Test
    public void errorsReachBothTheListenerAndTheFuture() throws InterruptedException {
        Recorder listener = new Recorder();
        Throwable missing = failure(snapserve.chat(Supplies.endless("none"), listener));
        assertEquals("model_not_found", ((ModelNotFoundException) missing).getCode());
        assertEquals(Collections.singletonList(missing), listener.calls);

        CompletableFuture<ChatReply> chat = snapserve.chat(Supplies.endless("smol"), listener);
        eventually(() -> listener.calls.size() > 1);
        Supplies.child().destroyForcibly();
        assertTrue(failure(chat) instanceof ProcessEndedException);
        assertTrue(listener.last() instanceof ProcessEndedException);
        assertFalse(snapserve.isOpen());
    }

    @Test
    public void pullIsCancelledAndResumed() throws InterruptedException {
        CompletableFuture<Long> begun = new CompletableFuture<>();
        CompletableFuture<String> pull = snapserve.pull("stalls/a", progress -> {
            if (progress.getCompletedBytes() > 0) {
                begun.complete(progress.getTotalBytes());
            }
        });
        assertEquals(Supplies.supplied("stalling").length(), (long) begun.join());
        pull.cancel(true);
        eventually(() -> snapserve.request("GET", "/v1/library").join().contains("\"pulls\":[]"));

        String id = snapserve.pull("stalls/a").join();
        snapserve.load(id).join();
        assertTrue(snapserve.models().join().stream().filter(Model::isLoaded).anyMatch(Model::canDelete));
        snapserve.unload(id).join();
        eventually(() -> snapserve.models().join().stream().noneMatch(Model::isLoaded));
        snapserve.delete(id).join();
        assertTrue(failure(snapserve.load(id)) instanceof ModelNotFoundException);
    }

    @Test
    public void theOtherCallsWorkUntilItIsClosed() {
        assertEquals(System.getProperty("version"), snapserve.whenReady().join());
        assertTrue(snapserve.devices().join().get(0).isAvailable());
        float[] vector = snapserve.embed("minilm", Arrays.asList("One text.")).join().getVectors().get(0);
        assertEquals(384, vector.length);
        List<String> events = new CopyOnWriteArrayList<>();
        String body = "{\"model\": \"reasoner\", \"prompt\": \"go\", \"max_tokens\": 2, \"stream\": true}";
        snapserve.stream("/v1/completions", body, events::add).join();
        assertTrue(events.get(events.size() - 1).contains("\"finish_reason\":\"length\""));

        snapserve.close();
        assertTrue(failure(snapserve.reply(Supplies.endless("smol"))) instanceof ClosedException);
    }
}
