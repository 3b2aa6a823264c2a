// The conversation: streamed replies, images, and each reply's device and speed.

import { explain, stream, unit } from "./client.js";
import { badge, facts, figure, find, make, note } from "./dom.js";

/**
 * @typedef {{ttft_ms: number, cache_n: number, prompt_per_second: number, predicted_n: number,
 *   predicted_per_second: number}} Timings
 */

const [log, composer] = [find("messages", HTMLElement), find("composer", HTMLFormElement)];
const [prompt, send] = [find("prompt", HTMLTextAreaElement), find("send", HTMLButtonElement)];
const [files, attached] = [find("files", HTMLInputElement), find("attached", HTMLElement)];
const compute = find("compute", HTMLSelectElement);

/** @type {object[]} */
let messages = [];
/** @type {AbortController | null} */
let running = null;

/** @param {import("./client.js").Device[]} devices */
export function offerForChat(devices) {
  const options = devices.map((device) => new Option(unit(device), device.id));
  compute.replaceChildren(new Option("Default device", ""), ...options);
}

/** @param {string} url */
function attach(url) {
  const button = make("button", { type: "button", title: "Remove" }, make("img", { src: url, alt: "Remove image" }));
  button.onclick = () => button.remove();
  attached.append(button);
}

/** @param {FileList | null | undefined} list */
function attachFiles(list) {
  for (const file of [...(list ?? [])].filter((file) => file.type.startsWith("image/"))) {
    const reader = new FileReader();
    reader.onload = () => attach(String(reader.result));
    reader.readAsDataURL(file);
  }
}

/** @param {string} device @param {Timings} timings */
const speed = (device, timings) =>
  facts(
    badge("device", device),
    `first token ${figure(timings.ttft_ms)} ms`,
    `prefill ${figure(timings.prompt_per_second)} tok/s`,
    `decode ${figure(timings.predicted_per_second)} tok/s`,
    `${timings.predicted_n} tokens`,
    `${timings.cache_n} cached`,
  );

/**
 * Gives the reply's text, as far as it came.
 * @param {object[]} conversation
 * @param {AbortSignal} signal
 */
async function answer(conversation, signal) {
  const [text, thoughts] = [new Text(), new Text()];
  const block = (/** @type {Text} */ node) => make("p", { className: "text" }, node);
  const reasoning = make("details", { hidden: true }, make("summary", {}, "Reasoning"), block(thoughts));
  const reply = make("article", { className: "assistant", ariaBusy: "true" }, reasoning, block(text));
  log.append(reply);
  log.scrollTop = log.scrollHeight;
  const fields = { model: find("model", HTMLSelectElement).value, compute: compute.value, messages: conversation };
  try {
    for await (const { choices, device, timings, warnings } of stream("v1/chat/completions", fields, signal)) {
      const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
      text.appendData(choices[0].delta.content ?? "");
      thoughts.appendData(choices[0].delta.reasoning_content ?? "");
      reasoning.hidden = !thoughts.length;
      for (const warning of warnings ?? []) reply.append(note("warning", warning));
      if (choices[0].finish_reason === "length") reply.append(note("warning", "The context is full."));
      if (timings) reply.append(speed(device, timings));
      if (follows) log.scrollTop = log.scrollHeight;
    }
  } catch (error) {
    reply.append(signal.aborted ? note("muted", "Stopped.") : note("error", explain(error)));
  }
  reply.ariaBusy = "false";
  return text.data;
}

async function submit() {
  const [text, urls] = [prompt.value, [...attached.querySelectorAll("img")].map((image) => image.src)];
  if (!text.trim() && !urls.length) return;
  const pictures = urls.map((src) => make("img", { src, alt: "Attached image" }));
  log.append(make("article", { className: "user" }, ...pictures, make("p", { className: "text" }, text)));
  const content = [...urls.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
  const [earlier, question] = [messages, { role: "user", content }];
  prompt.value = "";
  attached.replaceChildren();
  [running, send.textContent] = [new AbortController(), "Stop"];
  const reply = await answer([...earlier, question], running.signal);
  [running, send.textContent] = [null, "Send"];
  if (reply) {
    earlier.push(question, { role: "assistant", content: reply });
  } else if (earlier === messages && !prompt.value) {
    // A message that was refused would spoil every later turn, so it goes back to its writer.
    prompt.value = text;
    urls.forEach(attach);
  }
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  return running ? running.abort() : submit();
});
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) composer.requestSubmit();
});
prompt.addEventListener("paste", (event) => attachFiles(event.clipboardData?.files));
find("attach", HTMLButtonElement).addEventListener("click", () => files.click());
files.addEventListener("change", () => {
  attachFiles(files.files);
  files.value = "";
});
find("clear", HTMLButtonElement).addEventListener("click", () => {
  running?.abort();
  messages = [];
  log.replaceChildren();
});
