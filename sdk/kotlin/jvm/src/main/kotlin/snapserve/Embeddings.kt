package snapserve

import com.google.gson.JsonObject
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.Base64

/**
 * The embeddings of some texts.
 *
 * @property vectors one for each text, in order. Each has length 1, so a dot product is a cosine similarity.
 * @property tokens the tokens of all the texts.
 * @property device the device that computed them.
 * @property warnings a sentence for each thing that was done otherwise than was asked.
 */
public class Embeddings(
    public val vectors: List<FloatArray>,
    public val tokens: Int,
    public val device: String,
    public val warnings: List<String>,
)

/** The vectors come in base64, since a tree of decimal numbers would take many times their memory. */
internal fun embeddings(json: JsonObject) = Embeddings(
    vectors = json.objects("data").map { floats(it["embedding"].asString) },
    tokens = json["usage"].asJsonObject["prompt_tokens"].asInt,
    device = json["device"].asString,
    warnings = json.strings("warnings"),
)

private fun floats(base64: String): FloatArray {
    val buffer = ByteBuffer.wrap(Base64.getDecoder().decode(base64)).order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer()
    return FloatArray(buffer.remaining()).also { buffer.get(it) }
}
