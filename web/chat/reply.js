// Asks the server for a reply, and fills a message with it as it streams.

import { chosenDevice, chosenModel, library } from "../catalogue.js";
import { stream } from "../client.js";
import { explain, sentence, Unreachable } from "../failures.js";
import { samplingFields, systemPrompt } from "./settings.js";

/** @typedef {import("./tree.js").Message} Message */

const CLOSING_MS = 300;

/** @param {Message | undefined} message */
const isRefusal = (message) => message?.ending === "failed" && !message.text && !message.reasoning;

/** @param {Message} message */
function asSent({ role, text, images, reasoning }) {
  const pictures = images.map((url) => ({ type: "image_url", image_url: { url } }));
  const content = pictures.length ? [...pictures, ...(text ? [{ type: "text", text }] : [])] : text;
  return { role, content, reasoning_content: reasoning || undefined };
}

/**
 * @param {Message[]} earlier
 * @param {Message} reply If it has begun, the server continues it.
 * @param {import("../catalogue.js").Model | undefined} model
 */
function compose(earlier, reply, model) {
  // A message that was refused would spoil every later turn.
  let turns = earlier.filter((message, index) => !isRefusal(message) && !isRefusal(earlier[index + 1]));
  const warnings = [];
  const last = turns.at(-1);
  if (model?.kind === "llm" && turns.some((turn) => turn !== last && turn.images.length)) {
    turns = turns.map((turn) => (turn === last ? turn : { ...turn, images: [] }));
    warnings.push(`${model.id} takes no images, so it was not shown the earlier ones.`);
  }
  if (reply.text || reply.reasoning) turns.push(reply);
  const system = systemPrompt() ? [{ role: "system", content: systemPrompt() }] : [];
  return { messages: [...system, ...turns.map(asSent)], warnings };
}

/**
 * It never fails: the reply's `ending` says how it went.
 * @param {Message[]} earlier
 * @param {Message} reply
 * @param {AbortSignal} signal
 * @param {() => void} onGrowth
 */
export async function writeReply(earlier, reply, signal, onGrowth) {
  const model = chosenModel();
  const { messages, warnings } = compose(earlier, reply, model);
  const sampling = samplingFields();
  reply.model = model?.id;
  reply.warnings = warnings;
  try {
    // If the library is unknown, the server's answer has the reason.
    if (library && !model) throw new Error("There is no model to chat with. Pull one in the library.");
    const fields = { model: model?.id, compute: chosenDevice() || undefined, messages, ...sampling };
    let finishReason = null;
    for await (const chunk of stream("v1/chat/completions", fields, signal)) {
      const [choice] = chunk.choices;
      reply.text += choice?.delta.content ?? "";
      reply.reasoning += choice?.delta.reasoning_content ?? "";
      reply.model ??= chunk.model;
      reply.device = chunk.device ?? reply.device;
      reply.timings = chunk.timings ?? reply.timings;
      if (chunk.warnings) reply.warnings = [...reply.warnings, ...chunk.warnings.map(sentence)];
      finishReason = choice?.finish_reason ?? finishReason;
      onGrowth();
    }
    const cause = reply.timings?.predicted_n === sampling.max_tokens ? "limit" : "context";
    reply.ending = finishReason === "length" ? cause : "done";
  } catch (error) {
    // A page that is closing loses its connections first, and that is not to be stored as a failure.
    if (error instanceof Unreachable && !signal.aborted) await new Promise((resume) => setTimeout(resume, CLOSING_MS));
    reply.ending = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) reply.failure = explain(error, model?.id);
  }
}
