// Turns the text of `chat.raw`, in pieces of any size, into a list of entries.

const MARKER = /^\[\[\[([a-z]+)(?::(.*))?\]\]\]$/;
const MAY_BECOME_MARKER = /^(?:\\*\[{0,2}$|\[\[\[)/;

/**
 * @typedef {object} Entry A block. A call and its result make one entry.
 * @property {string} type
 * @property {string} detail
 * @property {string} text
 * @property {Entry} [result] A call's `tool` block.
 * @property {boolean} [abandoned] A call whose turn ended without its result.
 */

export class Transcript {
  /** @type {Entry[]} */
  entries = [];
  /**
   * The entries that have changed since whoever shows them last cleared this.
   * @type {Set<Entry>}
   */
  changed = new Set();

  /** @type {{block: Entry, shownIn: Entry, lines: string} | undefined} */
  #open;
  /** @type {Entry[]} */
  #running = [];
  #partial = "";

  /** @param {string} text */
  add(text) {
    const lines = (this.#partial + text).split("\n");
    this.#partial = lines.pop() ?? "";
    for (const line of lines) {
      const marker = MARKER.exec(line);
      if (marker) {
        this.#publish("");
        this.#open = marker[1] === "end" ? undefined : this.#begin(marker[1], marker[2] ?? "");
      } else if (this.#open) {
        this.#open.lines += `${unescaped(line)}\n`;
      }
    }
    this.#publish(MAY_BECOME_MARKER.test(this.#partial) ? "" : unescaped(this.#partial));
  }

  /** @param {string} partial */
  #publish(partial) {
    if (!this.#open) return;
    this.#open.block.text = this.#open.lines + partial;
    this.changed.add(this.#open.shownIn);
  }

  /**
   * @param {string} type
   * @param {string} detail
   */
  #begin(type, detail) {
    /** @type {Entry} */
    const block = { type, detail, text: "" };
    const call = type === "tool" ? this.#takeCall(detail) : undefined;
    if (call) {
      call.result = block;
      return { block, shownIn: call, lines: "" };
    }
    if (type === "call") this.#running.push(block);
    if (type === "retry" && this.entries.at(-1)?.type === "assistant") this.entries.pop();
    if (type === "usage") this.#abandonCalls();
    this.entries.push(block);
    return { block, shownIn: block, lines: "" };
  }

  /** @param {string} tool */
  #takeCall(tool) {
    const index = this.#running.findIndex((call) => call.detail === tool);
    return index < 0 ? undefined : this.#running.splice(index, 1)[0];
  }

  #abandonCalls() {
    for (const call of this.#running.splice(0)) {
      call.abandoned = true;
      this.changed.add(call);
    }
  }
}

/** @param {string} line */
function unescaped(line) {
  return /^\\+\[\[\[/.test(line) ? line.slice(1) : line;
}
