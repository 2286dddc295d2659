// Markdown's blocks as DOM nodes. It covers what models write; HTML in the source stays text.

import { make } from "./dom.js";
import { inline } from "./inline.js";
import { listing } from "./listing.js";

/** Quotes and lists nested deeper than this stay text, so that no reply can exhaust the stack. */
const DEEPEST = 12;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const TASK = /^\[([ xX])\] +/;
const ALIGNMENT = /^:?-+:?$/;

/**
 * Reads the block that starts at a line, if it is of this reader's kind.
 * @typedef {(lines: string[], start: number, depth: number) => Block | undefined} Reader
 * @typedef {{node: HTMLElement, end: number}} Block
 */

/** @param {string} source */
export function markdown(source) {
  const lines = source.trimEnd().split(/\r?\n/);
  return blocks(lines, 0);
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function blocks(lines, depth) {
  if (depth > DEEPEST) return [make("p", {}, [lines.join("\n")])];
  /** @type {HTMLElement[]} */
  const nodes = [];
  /** @type {string[]} */
  const paragraph = [];
  const endParagraph = () => {
    if (paragraph.length) nodes.push(make("p", {}, inline(paragraph.splice(0).join("\n"))));
  };
  for (let index = 0; index < lines.length; ) {
    const line = lines[index].trim();
    const block = line ? readBlock(lines, index, depth) : undefined;
    if (block || !line) endParagraph();
    else paragraph.push(line);
    if (block) nodes.push(block.node);
    index = block?.end ?? index + 1;
  }
  endParagraph();
  return nodes;
}

/** @type {Reader} */
function readBlock(lines, start, depth) {
  for (const reader of [fence, heading, rule, quote, list, table]) {
    const block = reader(lines, start, depth);
    if (block) return block;
  }
}

/** @type {Reader} */
function fence(lines, start) {
  const [, indent, marks, language] = FENCE.exec(lines[start]) ?? [];
  if (!marks) return;
  const closes = (/** @type {string} */ line) => line.startsWith(marks) && /^[`~]+$/.test(line);
  const end = runEnd(lines, start + 1, (line) => !closes(line.trim()));
  const code = lines.slice(start + 1, end).map((line) => outdent(line, indent.length));
  return { node: listing(code.join("\n"), language), end: end + 1 };
}

/** @type {Reader} */
function heading(lines, start) {
  const [, marks, text] = HEADING.exec(lines[start]) ?? [];
  if (!marks) return;
  const tag = /** @type {const} */ (["h1", "h2", "h3"])[marks.length - 1] ?? "h4";
  return { node: make(tag, {}, inline(text)), end: start + 1 };
}

/** @type {Reader} */
function rule(lines, start) {
  if (RULE.test(lines[start])) return { node: make("hr"), end: start + 1 };
}

/** @type {Reader} */
function quote(lines, start, depth) {
  const end = runEnd(lines, start, (line) => QUOTE.test(line));
  if (end === start) return;
  const inside = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { node: make("blockquote", {}, blocks(inside, depth + 1)), end };
}

/** @type {Reader} */
function list(lines, start, depth) {
  const first = ITEM.exec(lines[start]);
  if (!first) return;
  const node = first[2] ? make("ol", { start: Number(first[2]) }) : make("ul");
  let end = start;
  for (;;) {
    const [marker, indent, number] = ITEM.exec(lines[end] ?? "") ?? [];
    if (!marker || Boolean(number) !== Boolean(first[2])) return { node, end };
    // Models indent what belongs to an item by two spaces or more, whatever its marker's width.
    const belongs = (/** @type {string} */ line) =>
      !line.trim() || line.startsWith("\t") || line.search(/\S/) >= indent.length + 2;
    const next = runEnd(lines, end + 1, belongs);
    const rest = lines.slice(end + 1, next).map((line) => outdent(line, marker.length));
    node.append(item(lines[end].slice(marker.length), rest, depth));
    end = next;
  }
}

/**
 * @param {string} first
 * @param {string[]} rest
 * @param {number} depth
 */
function item(first, rest, depth) {
  const content = blocks([first.replace(TASK, ""), ...rest], depth + 1);
  const task = TASK.exec(first);
  if (!task) return make("li", {}, content);
  const done = task[1] !== " ";
  const box = make("input", { type: "checkbox", defaultChecked: done, disabled: true });
  return make("li", done ? "task done" : "task", [box, ...content]);
}

/** @type {Reader} */
function table(lines, start) {
  if (!lines[start].includes("|") || !lines[start + 1]?.includes("|")) return;
  const columns = cells(lines[start + 1]);
  if (!columns.every((column) => ALIGNMENT.test(column))) return;
  const classes = columns.map((column) => {
    if (!column.endsWith(":")) return "";
    return column.startsWith(":") ? "center" : "right";
  });
  const row = (/** @type {"th" | "td"} */ tag, /** @type {string} */ line) => {
    const made = cells(line).map((cell, index) => make(tag, classes[index], inline(cell)));
    return make("tr", {}, made);
  };
  const end = runEnd(lines, start + 2, (line) => line.includes("|"));
  const body = lines.slice(start + 2, end).map((line) => row("td", line));
  return { node: make("table", {}, [row("th", lines[start]), ...body]), end };
}

/** @param {string} line */
function cells(line) {
  const inside = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inside.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/**
 * The first line from `start` on that does not belong.
 * @param {string[]} lines
 * @param {number} start
 * @param {(line: string) => boolean} belongs
 */
function runEnd(lines, start, belongs) {
  let end = start;
  while (end < lines.length && belongs(lines[end])) end++;
  return end;
}

/**
 * @param {string} line
 * @param {number} width
 */
function outdent(line, width) {
  if (width && line.startsWith("\t")) return line.slice(1);
  return line.slice(Math.min(width, line.search(/[^ ]|$/)));
}
