// The conversation of the chosen agent, as it streams.

import { callView } from "./calls.js";
import { find, format, make, patch } from "./dom.js";
import { follow } from "./gateway.js";
import { markdown } from "./markdown.js";
import { Transcript } from "./transcript.js";

/** @typedef {import("./transcript.js").Entry} Entry */

/** How many entries are built at first, and how many more each "Show earlier" adds. */
const PAGE = 200;
/** Within this many pixels of the end, the view follows new text. */
const NEAR_END = 40;

const scroller = find("#scroller", HTMLElement);
const list = find("#chat", HTMLElement);
const earlier = find("#earlier", HTMLButtonElement);
const latest = find("#latest", HTMLButtonElement);

let transcript = new Transcript();
/** @type {Map<Entry, HTMLElement>} */
let views = new Map();
let first = 0;
let following = true;
let lastTop = 0;
let frame = 0;
let stop = () => {};

/**
 * @param {string | undefined} agent Its path.
 * @param {() => void} answered Called when a `/VERB` has run, which no event tells of.
 */
export function showChat(agent, answered) {
  stop();
  restart();
  if (!agent) return;
  stop = follow(`${agent}/chat.raw`, {
    // The stream starts from the beginning each time that it is opened.
    opened: restart,
    text(text) {
      transcript.add(text);
      if (text.includes("[[[info]]]")) answered();
      if (!frame) frame = requestAnimationFrame(draw);
    },
  });
}

export function lastPrompt() {
  return transcript.entries.findLast((entry) => entry.type === "user")?.text.trimEnd() ?? "";
}

export function scrollToEnd() {
  following = true;
  latest.hidden = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

function restart() {
  transcript = new Transcript();
  first = 0;
  following = true;
  draw();
}

function draw() {
  frame = 0;
  const { entries, changed } = transcript;
  if (following && entries.length - first > 2 * PAGE) first = entries.length - PAGE;
  const old = views;
  views = new Map();
  for (const entry of entries.slice(first)) {
    const view = old.get(entry);
    views.set(entry, view && !changed.has(entry) ? view : entryView(entry, view));
  }
  changed.clear();

  for (const [entry, view] of old) if (views.get(entry) !== view) view.remove();
  let next = list.firstChild;
  for (const view of views.values()) {
    if (view === next) next = view.nextSibling;
    else list.insertBefore(view, next);
  }
  earlier.hidden = first === 0;
  if (following) scrollToEnd();
}

/**
 * @param {Entry} entry
 * @param {HTMLElement | undefined} old
 */
function entryView(entry, old) {
  if (entry.type === "call") return callView(entry, old instanceof HTMLDetailsElement && old.open);
  if (entry.type === "usage") return usageView(entry.text);
  if (entry.type !== "assistant") return plainView(entry.type, entry.text.trimEnd());
  const view = old ?? make("div", "assistant markdown");
  patch(view, markdown(entry.text));
  return view;
}

/**
 * @param {string} type
 * @param {string} text
 */
function plainView(type, text) {
  // The user asked for that, so it is no failure.
  if (type === "error" && text === "stopped") return make("div", "plain retry", ["Stopped"]);
  const rows = type === "info" ? text.split("\n").map((line) => line.split("\t")) : [];
  if (!rows.length || rows.some((row) => row.length < 2))
    return make("div", `plain ${type}`, [text]);
  const cell = (/** @type {string} */ content) => make("td", {}, [content]);
  const lines = rows.map((row) => make("tr", {}, row.map(cell)));
  return make("div", "plain info", [make("table", {}, lines)]);
}

/** @param {string} line */
function usageView(line) {
  const usage = Object.fromEntries(line.split(/\s+/).map((pair) => pair.split("=")));
  const [input, output, cost] = [usage.input_tokens, usage.output_tokens, usage.cost_usd].map(
    Number,
  );
  const parts = [
    input || output ? `${format.count(input)} in, ${format.count(output)} out` : "",
    cost ? format.money(cost) : "",
  ];
  return make("div", "usage", [parts.filter(Boolean).join(" · ")]);
}

scroller.onscroll = () => {
  const gap = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  // Only moving up lets go: text that arrives between a scroll and its event opens a gap too.
  if (gap < NEAR_END) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
  latest.hidden = following;
};

new ResizeObserver(() => following && scrollToEnd()).observe(scroller);

latest.onclick = scrollToEnd;

earlier.onclick = () => {
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  first = Math.max(0, first - PAGE);
  following = false;
  draw();
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
};
