package snapserve

import com.google.gson.JsonObject

/** A failure of snapserve. Its message names the cause, and the remedy where there is one. */
public sealed class SnapserveException(message: String, cause: Throwable? = null) : RuntimeException(message, cause)

/** snapserve could not be started, or could not load a model that [Options] named. Every call fails with it. */
public class StartException internal constructor(message: String, cause: Throwable? = null) :
    SnapserveException(message, cause)

/** snapserve's process ended unasked, as when the system kills it. To go on, start a new [Snapserve]. */
public class ProcessEndedException internal constructor(message: String, cause: Throwable? = null) :
    SnapserveException(message, cause)

/** The call was open when [Snapserve.close] was called, or was made after that. */
public class ClosedException internal constructor() : SnapserveException("snapserve has been closed")

/** snapserve refused or failed one request. Other requests are not affected. */
public open class RequestException internal constructor(status: Int, error: JsonObject) :
    SnapserveException(error.optional("message")?.asString ?: "the request failed with status $status") {
    /** The HTTP status, such as 400. It is 500 for any failure of a stream that had begun, so prefer [code]. */
    public val status: Int = status

    /** The HTTP API's name for the error, such as `model_load_failed`, if it has one. */
    public val code: String? = error.optional("code")?.asString

    /** The request's field that is at fault, if one is. */
    public val param: String? = error.optional("param")?.asString
}

/** The model is not stored. After a pull: the hub has no such model. */
public class ModelNotFoundException internal constructor(status: Int, error: JsonObject) :
    RequestException(status, error)

/** The prompt leaves no room for a reply in the model's context. */
public class ContextLengthException internal constructor(status: Int, error: JsonObject) :
    RequestException(status, error)

/** The device that was asked for is absent or does not work. [Snapserve.devices] lists those that do. */
public class DeviceUnavailableException internal constructor(status: Int, error: JsonObject) :
    RequestException(status, error)

/** The hub could not be reached, or the model could not be stored. Another pull resumes this one. */
public class PullFailedException internal constructor(status: Int, error: JsonObject) :
    RequestException(status, error)

/** Too many requests are waiting. The same request may succeed later. */
public class QueueFullException internal constructor(status: Int, error: JsonObject) :
    RequestException(status, error)

internal fun requestException(status: Int, error: JsonObject): RequestException =
    when (error.optional("code")?.asString) {
        "model_not_found" -> ModelNotFoundException(status, error)
        "context_length_exceeded" -> ContextLengthException(status, error)
        "device_unavailable" -> DeviceUnavailableException(status, error)
        "pull_failed" -> PullFailedException(status, error)
        "queue_full" -> QueueFullException(status, error)
        else -> RequestException(status, error)
    }
