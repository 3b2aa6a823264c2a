package snapserve

import com.google.gson.JsonObject
import com.google.gson.JsonParseException
import com.google.gson.JsonParser

/** How serious a line of the log is. */
public enum class LogLevel { TRACE, DEBUG, INFO, WARN, ERROR }

/**
 * A line of snapserve's log.
 *
 * @property fields the line's other values, such as `timestamp` and `model`.
 */
public data class LogRecord(val level: LogLevel, val message: String, val fields: Map<String, String>)

/** Receives snapserve's log, in order, on a thread of the library's own. It should return quickly. */
public fun interface LogListener {
    /** Takes one line. If this throws, the stack trace is printed and the log goes on. */
    public fun onLog(record: LogRecord)
}

/** A line that is not JSON comes from outside the logger, as a panic or a loader's complaint does. */
internal fun logRecord(line: String): LogRecord {
    val json = try {
        JsonParser.parseString(line) as? JsonObject
    } catch (_: JsonParseException) {
        null
    }
    if (json == null) return LogRecord(LogLevel.ERROR, line, emptyMap())
    val fields = json.entrySet().associate { (name, value) ->
        name to if (value.isJsonPrimitive) value.asString else value.toString()
    }
    val level = LogLevel.entries.find { it.name == fields["level"] } ?: LogLevel.INFO
    return LogRecord(level, fields["message"].orEmpty(), fields - setOf("level", "message"))
}
