// Markdown as DOM nodes. marked only splits the text: no string is ever read as HTML. Its tokens'
// `text` is escaped for HTML in some versions, so leaves come from `raw`.

import { element } from "./dom.js";

const CONTAINERS = { paragraph: "p", blockquote: "blockquote", strong: "strong", em: "em", del: "del" };

const nodes = (tokens = []) => tokens.map(node);

// An image becomes a link too, since loading it would tell another machine what the answer says.
function link(token) {
  const bare = !/^!?\[/.test(token.raw);
  const href = bare ? token.raw.replace(/^<|>$/g, "") : token.href;
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return token.raw;
  const label = bare || !token.tokens ? [href] : nodes(token.tokens);
  return element("a", { href, title: href, target: "_blank", rel: "noreferrer" }, ...label);
}

function list(token) {
  const items = token.items.map((item) =>
    element("li", {}, item.task ? (item.checked ? "☑ " : "☐ ") : "", ...nodes(item.tokens)),
  );
  return token.ordered ? element("ol", { start: token.start }, ...items) : element("ul", {}, ...items);
}

function table(token) {
  const row = (cells, tag) =>
    element("tr", {}, ...cells.map((cell) => element(tag, {}, ...nodes(cell.tokens))));
  return element("table", {}, row(token.header, "th"), ...token.rows.map((cells) => row(cells, "td")));
}

function node(token) {
  if (token.type in CONTAINERS) return element(CONTAINERS[token.type], {}, ...nodes(token.tokens));
  switch (token.type) {
    case "heading":
      return element(`h${token.depth}`, {}, ...nodes(token.tokens));
    case "code":
      return element("pre", {}, element("code", {}, token.text));
    case "codespan":
      return element("code", {}, token.raw.replace(/^(`+)( ?)(.*)\2\1$/s, "$3"));
    case "link":
    case "image":
      return link(token);
    case "list":
      return list(token);
    case "table":
      return table(token);
    case "hr":
    case "br":
      return element(token.type);
    case "escape":
      return token.raw.slice(1);
    case "html":
      return "inLink" in token ? token.raw : element("p", {}, token.raw.trimEnd());
    default:
      return token.tokens ? element("span", {}, ...nodes(token.tokens)) : token.raw;
  }
}

export function markdown(text) {
  try {
    return nodes(window.marked.lexer(text, { gfm: true }));
  } catch {
    return [element("p", {}, text)]; // The build had no marked, or the text nests too deep for it.
  }
}
