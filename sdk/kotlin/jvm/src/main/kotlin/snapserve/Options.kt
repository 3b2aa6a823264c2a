package snapserve

import java.io.File

/** How to start snapserve. Make one with [Builder], or in Kotlin with the function [Options]. */
public class Options private constructor(
    private val install: () -> ProcessBuilder,
    private val arguments: List<String>,
    private val environment: Map<String, String>,
    internal val logListener: LogListener?,
) {
    /** It may write to the disk. */
    internal fun processBuilder(): ProcessBuilder {
        val builder = install()
        builder.command(builder.command() + arguments)
        builder.environment().putAll(environment)
        return builder
    }

    /** Collects the options. Whatever is not set has the default that `snapserve serve` gives it. */
    public class Builder private constructor(private val install: () -> ProcessBuilder) {
        private val settings = LinkedHashMap<String, List<String>>()
        private val models = ArrayList<String>()
        private val environment = HashMap<String, String>()
        private var logListener: LogListener? = null

        /** Runs this `snapserve` binary. A name without a folder is looked up in `PATH`. */
        public constructor(executable: File) : this({ ProcessBuilder(executable.path) })

        /** Runs the binary that an Android app has among its native libraries, and stores models in the app. */
        public constructor(folders: AppFolders) : this({ processInApp(folders) })

        /** Adds a model to fetch and load at start: `org/repo:QUANT`, or the path of a GGUF file or a folder. */
        public fun model(model: String): Builder = apply { models += model }

        /** Sets the folder in which models are stored. */
        public fun dataDir(folder: File): Builder = setting("data-dir", folder.path)

        /** Sets the device for requests that name none: `auto`, `cpu`, `gpu`, `npu`, or a [Device.id]. */
        public fun compute(device: String): Builder = setting("compute", device)

        /** Sets the tokens that one request may use. A smaller context takes less memory. */
        public fun contextLength(tokens: Int): Builder = setting("nctx", tokens.toString())

        /**
         * Sets any flag of `snapserve serve`, as in `setting("memory-budget", "3GiB")`. A flag that may be
         * repeated takes several values. One that snapserve does not accept causes a [StartException].
         */
        public fun setting(name: String, vararg values: String): Builder = apply {
            require(values.isNotEmpty()) { "the setting $name needs a value, such as \"true\"" }
            settings[name.removePrefix("--")] = values.toList()
        }

        /** Sets an environment variable of the process, such as `HF_TOKEN`. It inherits the others. */
        public fun environment(name: String, value: String): Builder = apply { environment[name] = value }

        /** Sets who receives the log. Without a listener it is discarded. */
        public fun logListener(listener: LogListener?): Builder = apply { logListener = listener }

        /** Gives the options as they are now. */
        public fun build(): Options {
            val flags = settings.flatMap { (name, values) -> values.map { "--$name=$it" } }
            val arguments = listOf("stdio", "--log-format=json") + flags + "--" + models
            return Options(install, arguments, environment.toMap(), logListener)
        }
    }
}

/** Makes the options for this `snapserve` binary. */
@JvmSynthetic
public fun Options(executable: File, configure: Options.Builder.() -> Unit = {}): Options =
    Options.Builder(executable).apply(configure).build()
