import java.io.File;
import snapserve.ChatListener;
import snapserve.ChatReply;
import snapserve.ChatRequest;
import snapserve.Options;
import snapserve.SnapserveFutures;

/** Pulls a model if it is missing, and prints its reply as it is written. */
public final class Chat {
    private Chat() {
    }

    /** Takes the snapserve binary, the model, and optionally a question. */
    public static void main(String[] args) {
        if (args.length < 2 || args.length > 3) {
            throw new IllegalArgumentException("usage: Chat SNAPSERVE_BINARY MODEL [QUESTION]");
        }
        String binary = args[0];
        String model = args[1];
        String question = args.length > 2 ? args[2] : "What is the capital of France?";

        Options options = new Options.Builder(new File(binary)).build();
        try (SnapserveFutures snapserve = SnapserveFutures.start(options)) {
            snapserve.pull(model, progress -> System.err.println(progress.getStage())).join();
            ChatRequest request = new ChatRequest.Builder(model)
                .user(question)
                .temperature(0)
                .maxTokens(200)
                .build();
            ChatReply reply = snapserve.chat(request, new ChatListener() {
                @Override
                public void onText(String text) {
                    System.out.print(text);
                }
            }).join();
            System.out.println("\n[on " + reply.getDevice() + "]");
        }
    }
}
