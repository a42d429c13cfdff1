// A model's Markdown, as elements. HTML in it is shown as text, and no image in it is fetched.

import { h } from "../dom.js";
import DOMPurify from "../vendor/dompurify/purify.es.mjs";
import { Marked } from "../vendor/marked/marked.esm.js";
import { codeBlock } from "./pieces.js";

const MAX_MARKDOWN_CHARS = 100_000; // longer text is shown plain

const marked = new Marked({
  breaks: true,
  // To marked, `undefined` is "not found here", and `false` is "do as you would have".
  tokenizer: {
    html: () => undefined,
    del: (source) => (source.startsWith("~~") ? false : undefined), // one ~ is "to", or "about"
    tag: (source) => (/^<br ?\/?>/i.test(source) ? false : undefined), // models put it in tables
  },
  renderer: {
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    image(token) {
      const text = `Image: ${token.text || token.href}`;
      return this.link({ ...token, tokens: [{ type: "text", text }] });
    },
  },
});

const ALLOWED = {
  ALLOWED_TAGS: [
    ..."p br hr h1 h2 h3 h4 h5 h6 blockquote ul ol li pre code a em strong del".split(" "),
    ..."table thead tbody tr th td".split(" "),
  ],
  ALLOWED_ATTR: ["href", "title", "start", "align", "class"],
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

export function markdown(text) {
  const html = toHtml(text);
  if (html === null) return h("div.prose.verbatim", { dir: "auto" }, text);
  const prose = h("div.prose", { dir: "auto" }, DOMPurify.sanitize(html, ALLOWED));
  for (const link of prose.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const code of prose.querySelectorAll("pre > code")) {
    const language = code.className.replace("language-", "") || "text";
    code.parentNode.replaceWith(codeBlock(language, code.textContent.replace(/\n$/, "")));
  }
  for (const table of prose.querySelectorAll("table")) {
    const scroller = h("div.table", { tabindex: "0" });
    table.replaceWith(scroller);
    scroller.append(table);
  }
  return prose;
}

function toHtml(text) {
  try {
    return text.length <= MAX_MARKDOWN_CHARS ? marked.parse(text) : null;
  } catch {
    return null; // nested too deeply for the parser
  }
}
