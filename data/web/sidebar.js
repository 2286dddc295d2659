// The tree of sessions and agents.

import { askToCreate, askToKill, askToRename } from "./dialogs.js";
import { find, make, patch } from "./dom.js";
import { sessionPath } from "./roster.js";

/** @typedef {import("./roster.js").Row} Row */
/** @typedef {import("./roster.js").Roster} Roster */

const tree = find("#tree", HTMLElement);

/**
 * @param {Roster} roster
 * @param {string | undefined} chosen An agent's id.
 */
export function showTree(roster, chosen) {
  const nodes = roster.rows.flatMap((row, index) => [
    ...(row.session_id === roster.rows[index - 1]?.session_id ? [] : [sessionLine(roster, row)]),
    ...(row.agent_id
      ? [agentLine(row, row.agent_id === chosen, roster.unseen.get(row.agent_id))]
      : []),
  ]);
  patch(tree, nodes);
}

/**
 * The class that colours a state.
 * @param {string} state
 */
export function mood(state) {
  return state === "idle" || state === "approval" ? state : "busy";
}

/**
 * @param {Roster} roster
 * @param {Row} row
 */
function sessionLine(roster, row) {
  const what = `session ${row.session}`;
  /** @type {(className: string, text: string, title: string, onclick: () => void) => Node} */
  const button = (className, text, title, onclick) =>
    make("button", { type: "button", className, title, ariaLabel: title, onclick }, [text]);
  return make("div", { className: "session", id: `session-${row.session_id}` }, [
    button("name", row.session, `Rename ${what}`, () =>
      askToRename(sessionPath(row), "session", row.session),
    ),
    button("add", "+", `New agent in ${what}`, () => askToCreate(roster, row.session)),
    button("kill", "×", `Kill ${what}`, () =>
      askToKill(sessionPath(row), `${what} and its agents`),
    ),
  ]);
}

/**
 * @param {Row} row
 * @param {boolean} isChosen
 * @param {string | undefined} unseen
 */
function agentLine(row, isChosen, unseen) {
  const news = row.state === "idle" ? unseen : undefined;
  const status = row.state === "idle" ? (news === "ok" ? "done" : (news ?? "")) : row.state;
  const colour = news ? (news === "ok" ? "news" : "trouble") : mood(row.state);
  const properties = { className: `agent ${colour}`, href: `#${row.agent_id}`, title: row.cwd };
  return make("a", { ...properties, ariaCurrent: isChosen ? "page" : null }, [
    make("span", "dot"),
    make("span", "name", [row.agent]),
    make("span", "status", [status]),
  ]);
}
