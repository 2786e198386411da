// The images that wait to go with the next message, as data URLs.

import { byId, element } from "./dom.js";

const TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];

let waiting = [];

export const imageView = (url) => element("img", { src: url, alt: "An attached image" });

function draw() {
  const views = waiting.map((url, index) =>
    element("button", { type: "button", title: "Remove this image", onclick: () => remove(index) }, imageView(url)),
  );
  byId("attached").replaceChildren(...views);
}

function remove(index) {
  waiting.splice(index, 1);
  draw();
}

function read(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

async function attach(files) {
  for (const file of files) {
    const url = TYPES.includes(file.type) ? await read(file).catch(() => null) : null;
    if (url) {
      putBackImages([...takeImages(), url]);
    } else {
      byId("attached").append(element("span", { className: "error" }, `${file.name} is not a PNG, JPEG, WebP or GIF image.`));
    }
  }
}

export function takeImages() {
  const taken = waiting;
  waiting = [];
  draw();
  return taken;
}

export function putBackImages(urls) {
  waiting.unshift(...urls);
  draw();
}

export function startImages() {
  const picker = Object.assign(byId("picker"), { accept: TYPES.join() });
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach([...picker.files]);
    picker.value = "";
  };
  const takeFiles = (event, { files }) => {
    if (files.length === 0) return;
    event.preventDefault();
    attach([...files]);
  };
  // Pasted text wins, since a spreadsheet's cells come both as text and as an image.
  byId("message").onpaste = (event) => {
    if (!event.clipboardData.getData("text/plain")) takeFiles(event, event.clipboardData);
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => takeFiles(event, event.dataTransfer);
}
