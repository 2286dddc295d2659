// Markdown within a paragraph: code, emphasis and links.

import { make } from "./dom.js";

// Every span has a longest length, so that a reply full of unclosed marks costs linear time.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,8})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})(?: "[^"\n]{0,300}")?\)/,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()`*"]|\([^\s()]{0,100}\)){1,2000}(?<![.,;:!?'\]]))/,
    /\*\*(?=\S)(?<strong>.{1,1000}?)(?<=\S)\*\*(?!\*)/,
    /(?<![\p{L}\p{N}*])\*(?=[^\s*])(?<starred>(?:[^*]|\*\*){1,500}?)(?<=\S)\*(?!\*)/u,
    /(?<![\p{L}\p{N}_])_(?=[^\s_])(?<underscored>[^_]{1,500})(?<=\S)_(?![\p{L}\p{N}_])/u,
    /~~(?=\S)(?<struck>[^~]{1,500})~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gsu",
);

/**
 * @param {string} text
 * @returns {import("./dom.js").Child[]}
 */
export function inline(text) {
  const children = [];
  let position = 0;
  for (const match of text.matchAll(SPAN)) {
    children.push(text.slice(position, match.index), span(match.groups ?? {}) ?? match[0]);
    position = match.index + match[0].length;
  }
  return [...children, text.slice(position)].filter(Boolean);
}

/** @param {Record<string, string | undefined>} parts */
function span({ escaped, code, label, target, bracketed, bare, ...marked }) {
  const address = bracketed ?? bare;
  const emphasized = marked.starred ?? marked.underscored;
  if (code) return make("code", {}, [code.replace(/^ (.+) $/s, "$1")]);
  // An image becomes a link too: fetching it could carry what the model has read to any host.
  if (target) return link(target, label ? inline(label) : [target]);
  if (address) return link(address, [address]);
  if (marked.strong) return make("strong", {}, inline(marked.strong));
  if (emphasized) return make("em", {}, inline(emphasized));
  if (marked.struck) return make("del", {}, inline(marked.struck));
  return escaped;
}

/**
 * Nothing, unless the target is on the web or an e-mail address.
 * @param {string} href
 * @param {import("./dom.js").Child[]} label
 */
function link(href, label) {
  if (!/^(?:https?:\/\/|mailto:)/i.test(href)) return;
  return make("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}
