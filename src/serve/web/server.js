// Talks to the server, with the key if it has asked for one.

import { byId } from "./dom.js";

export function askForKeys() {
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("key", byId("key").value.trim());
    byId("key-form").hidden = true;
  };
}

// Returns the response, or throws the server's error message.
export async function request(path, options = {}) {
  // A key is visible ASCII, and a header could not carry other characters.
  const key = (sessionStorage.getItem("key") ?? "").replace(/[^!-~]/g, "?");
  const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${key}` } });
  if (response.ok) return response;
  if (response.status === 401) byId("key-form").hidden = false;
  const body = await response.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered ${response.status}.`);
}

// Yields the chunks of a streamed chat completion. Throws if the stream breaks off.
export async function* streamChat(body, signal) {
  const options = { method: "POST", body: JSON.stringify({ ...body, stream: true }), signal };
  const response = await request("v1/chat/completions", options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection ended before the answer did.");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
