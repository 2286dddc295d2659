// A tool call as one line, which unfolds to its arguments and result.

import { make, visible } from "./dom.js";
import { diffLines, listing } from "./listing.js";

/** The arguments that best say what a call does, best first. */
const TELLING = ["command", "pattern", "path", "prompt", "query", "name"];
const LONGEST_OPEN_DIFF = 40;
const FILE_NAMES = /^--- .*\n\+\+\+ .*\n/;

/**
 * @param {import("./transcript.js").Entry} call
 * @param {boolean} wasOpen
 */
export function callView(call, wasOpen) {
  const fields = parseArguments(call.text);
  const gist = TELLING.find((key) => typeof fields[key] === "string") ?? Object.keys(fields)[0];
  const result = call.result && unfence(call.result.text);
  const failed = call.abandoned || result?.text.startsWith("error: ");
  const diff = result?.language === "diff" && !failed ? diffLines(result.text) : undefined;

  const summary = make("summary", {}, [
    make("span", "tool", [call.detail]),
    make("span", "gist", [gist ? shown(fields[gist]).slice(0, 300) : ""]),
    make("span", "outcome", diff ? diffCounts(diff) : [failed ? "failed" : size(result?.text)]),
  ]);
  const status = failed ? "failed" : result ? "done" : "running";
  const view = make("details", `call ${status}`, [summary]);

  // Most calls are never unfolded, so their bodies are not built until then.
  const fill = () => {
    if (!view.open || view.children.length > 1) return;
    // A diff says all that an edit's arguments would.
    if (!diff) view.append(argumentList(fields));
    // The summary has named the file already.
    const text = diff && gist === "path" ? result?.text.replace(FILE_NAMES, "") : result?.text;
    if (text) view.append(listing(text, diff ? "diff" : ""));
  };
  view.ontoggle = fill;
  view.open = wasOpen || (diff !== undefined && diff.length <= LONGEST_OPEN_DIFF);
  fill();
  return view;
}

/**
 * A call's arguments. What is not a JSON object is kept whole.
 * @param {string} text
 * @returns {Record<string, unknown>}
 */
export function parseArguments(text) {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : { arguments: text };
  } catch {
    return { arguments: text };
  }
}

/** @param {Record<string, unknown>} fields */
export function argumentList(fields) {
  const rows = Object.entries(fields).flatMap(([key, value]) => [
    make("dt", {}, [visible(key)]),
    make("dd", {}, [shown(value)]),
  ]);
  return make("dl", "arguments", rows);
}

/** @param {unknown} value */
function shown(value) {
  return visible(typeof value === "string" ? value : JSON.stringify(value));
}

/** @param {string} block */
function unfence(block) {
  const [opening, marks, language] = /^(`{3,})(.*)\n/.exec(block) ?? [];
  if (!opening) return { text: block.trimEnd(), language: "" };
  const inside = block.slice(opening.length).trimEnd();
  const text = inside.endsWith(marks) ? inside.slice(0, -marks.length) : inside;
  return { text: text.trimEnd(), language };
}

/** @param {{role: string}[]} diff */
function diffCounts(diff) {
  const count = (/** @type {string} */ role) => diff.filter((line) => line.role === role).length;
  return [
    make("span", "added", [`+${count("added")}`]),
    " ",
    make("span", "removed", [`−${count("removed")}`]),
  ];
}

/** @param {string | undefined} output */
function size(output) {
  const lines = output ? output.split("\n").length : 0;
  return lines > 1 ? `${lines} lines` : "";
}
