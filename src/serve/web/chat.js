// The chat panel. The conversation is stored in this tab alone, and survives a reload.

import { byId, element, formatDuration } from "./dom.js";
import { imageView, putBackImages, startImages, takeImages } from "./images.js";
import { markdown } from "./markdown.js";
import { streamChat } from "./server.js";

const STAGES = { loading: "Loading weights", queued: "Waiting for its turn", prompt: "Reading the prompt" };

let messages = JSON.parse(sessionStorage.getItem("messages") ?? "[]");
let stopper = null; // While an answer is on its way.

const GONE = { type: "text", text: "[An image, too large to keep over a reload]\n" };
const withoutImages = (key, value) => (value?.type === "image_url" ? GONE : value);

// Saves the conversation, without its images if need be: browsers allow about 5 MB, which one photo
// can fill.
function remember() {
  for (const replacer of [null, withoutImages]) {
    try {
      return sessionStorage.setItem("messages", JSON.stringify(messages, replacer));
    } catch {
      sessionStorage.removeItem("messages");
    }
  }
}

// Applies `change`, and scrolls to the end unless the reader has scrolled away.
function keepingUp(change) {
  const turns = byId("turns");
  const atEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
  change();
  if (atEnd) turns.scrollTop = turns.scrollHeight;
}

class AnswerView {
  #message;
  #pending = false;
  #reasoning = element("div", { className: "reasoning" });
  #fold = element("details", { className: "faint" }, element("summary", {}, "Reasoning"), this.#reasoning);
  #content = element("div", { className: "content" });
  #bar = element("progress", { hidden: true });
  #note = element("p", { className: "note faint" });
  node = element("article", {}, this.#fold, this.#content, this.#bar, this.#note);

  constructor(message) {
    this.#message = message;
    this.#draw();
  }

  #draw() {
    this.#pending = false;
    this.#fold.hidden = !this.#message.reasoning_content;
    this.#reasoning.textContent = this.#message.reasoning_content;
    this.#content.replaceChildren(...markdown(this.#message.content));
  }

  refresh() {
    if (!this.#pending) requestAnimationFrame(() => keepingUp(() => this.#draw()));
    this.#pending = true;
  }

  showProgress({ stage, fraction_done: done, seconds_left: left }) {
    if (!(stage in STAGES)) return;
    const percent = done > 0 ? `: ${Math.floor(100 * done)} %` : "…";
    this.say(STAGES[stage] + percent + (left == null ? "" : `, ${formatDuration(left)} left`));
    Object.assign(this.#bar, { hidden: false, value: done });
  }

  say(text, failed = false) {
    this.#bar.hidden = true;
    this.#note.textContent = text;
    this.#note.classList.toggle("error", failed);
  }
}

function userView({ content }) {
  const parts = Array.isArray(content) ? content.map((part) => part.text ?? imageView(part.image_url.url)) : [content];
  return element("div", { className: "user" }, ...parts);
}

function summary({ completion_tokens: tokens, prompt_tokens: prompt, prompt_tokens_details: details }, seconds) {
  const speed = tokens > 1 ? ` at ${Number(((tokens - 1) / seconds).toPrecision(3))} tokens/s` : "";
  return `${tokens} tokens${speed}, after a prompt of ${prompt} (${details.cached_tokens} kept).`;
}

async function receive(history, answer, view, signal) {
  const body = {
    messages: history,
    reasoning_effort: byId("effort").value,
    return_progress: true,
    stream_options: { include_usage: true },
  };
  let began = null;
  let ending = "";
  for await (const { choices, progress, usage } of streamChat(body, signal)) {
    if (progress) view.showProgress(progress);
    const { content = "", reasoning_content: reasoning = "" } = choices[0]?.delta ?? {};
    if (content || reasoning) {
      began ??= performance.now();
      answer.content += content;
      answer.reasoning_content += reasoning;
      view.say(answer.content ? "" : `Thinking: ${formatDuration((performance.now() - began) / 1000)}`);
      view.refresh();
    }
    if (choices[0]?.finish_reason === "length") ending = "Cut short by the limit. ";
    if (usage) view.say(ending + summary(usage, (performance.now() - began) / 1000));
  }
}

function setBusy(controller) {
  stopper = controller;
  byId("stop").hidden = !controller;
  byId("send").hidden = byId("new").disabled = Boolean(controller);
}

async function send(text, images) {
  const parts = [...images.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
  const question = { role: "user", content: images.length > 0 ? parts : text };
  const answer = { role: "assistant", content: "", reasoning_content: "" };
  const asked = userView(question);
  const view = new AnswerView(answer);
  byId("turns").querySelector(".unanswered")?.remove();
  byId("turns").append(asked, view.node);
  view.showProgress({ stage: "queued", fraction_done: 0 });
  byId("turns").scrollTop = byId("turns").scrollHeight;
  setBusy(new AbortController());
  let whole = false;
  try {
    await receive([...messages, question], answer, view, stopper.signal);
    whole = true;
  } catch (error) {
    stopper.signal.aborted ? view.say("Stopped.") : view.say(`Failed: ${error.message}`, true);
  }
  setBusy(null);
  if (whole || answer.content || answer.reasoning_content) {
    messages.push(question, answer);
    remember();
  } else {
    // The message and its images go back into the input box.
    asked.remove();
    putBackImages(images);
    view.node.classList.add("unanswered");
    byId("message").value = [text, byId("message").value].filter(Boolean).join("\n");
  }
}

export function startChat() {
  const views = messages.map((each) => (each.role === "user" ? userView(each) : new AnswerView(each).node));
  byId("turns").append(...views);
  startImages();
  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    const text = byId("message").value;
    if (stopper) return;
    const images = takeImages();
    if (!text.trim() && images.length === 0) return;
    byId("message").value = "";
    send(text, images);
  };
  byId("message").onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  };
  byId("stop").onclick = () => stopper?.abort();
  byId("new").onclick = () => {
    messages = [];
    remember();
    byId("turns").replaceChildren();
  };
  window.addEventListener("beforeunload", (event) => stopper && event.preventDefault());
}
