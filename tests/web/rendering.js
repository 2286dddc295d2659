// Runs in the page, and gives a list of what its Markdown and chat readers got wrong.
(async () => {
  const { markdown } = await import("/-/markdown.js");
  const { Transcript } = await import("/-/transcript.js");
  const wrong = [];
  const check = (input, got, wanted) => got === wanted || wrong.push({ input, got, wanted });

  /** A node in short: `ul(li(p(text)))`. */
  const outline = (node) => {
    if (node instanceof Text) return node.data;
    if (node.matches(".listing")) return `listing(${node.firstChild.textContent})`;
    if (node.matches("input")) return node.checked ? "[x]" : "[ ]";
    const detail = node.getAttribute("href") ?? node.getAttribute("start");
    return `${node.localName}${detail ? `<${detail}>` : ""}(${[...node.childNodes].map(outline).join("")})`;
  };
  const cases = {
    "# A\ntext\r\nmore\n\n---": "h1(A)p(text\nmore)hr()",
    "**b** *i* _u_ ~~s~~ `*c*` ``a`b``": "p(strong(b) em(i) em(u) del(s) code(*c*) code(a`b))",
    "***both*** **a *b* c**": "p(strong(em(both)) strong(a em(b) c))",
    "snake_case_name __init__ 2 * 3 * 4 \\*x\\*": "p(snake_case_name __init__ 2 * 3 * 4 *x*)",
    "[a `b`](https://h.test/x_(y)) or https://h.test/z.":
      "p(a<https://h.test/x_(y)>(a code(b)) or a<https://h.test/z>(https://h.test/z).)",
    "Steps:\n- a\n  - b\n- [x] c\n\nend": "p(Steps:)ul(li(p(a)ul(li(p(b))))li([x]p(c)))p(end)",
    "3. a\n\n   ```sh\n   ls\n     -l\n   ```\n4. b": "ol<3>(li(p(a)listing(ls\n  -l))li(p(b)))",
    "````md\n```\n# no\n```\n````\nafter": "listing(```\n# no\n```)p(after)",
    "```\nunclosed": "listing(unclosed)",
    "> a\n> > b": "blockquote(p(a)blockquote(p(b)))",
    "| a | b |\n|---|--:|\n| `x\\|y` | 2 |": "table(tr(th(a)th(b))tr(td(code(x|y))td(2)))",
    "a | b\nc | d": "p(a | b\nc | d)",
  };
  for (const [source, wanted] of Object.entries(cases)) {
    check(source, markdown(source).map(outline).join(""), wanted);
  }
  // Each would exhaust the stack, or take hours, in a careless reader.
  for (const unit of ["> ", "- ", "[", "*a ", "**a ", "`", "_a ", "[a](", "|", " ", "http://"]) {
    const text = markdown(`${unit.repeat(20000)}\nend`).at(-1).textContent;
    check(unit, text.includes("end"), true);
  }

  const block = (type, text) => `[[[${type}]]]\n${text}\n[[[end]]]\n`;
  const raw = [
    block("user", "\\[[[end]]]\n\\\\[[[x\n[[a"),
    block("assistant:1", "void"),
    block("retry", "again"),
    block("call:a", "1"),
    block("call:b", "2"),
    block("tool:a", "A"),
    block("usage", "outcome=stopped"),
  ].join("");
  const wanted = "user [[[end]]]\n\\[[[x\n[[a\n|retry again\n|call 1\nA\n|call 2\n!|usage outcome=stopped\n";
  for (const size of [1, 2, 7, raw.length]) {
    const transcript = new Transcript();
    for (let at = 0; at < raw.length; at += size) transcript.add(raw.slice(at, at + size));
    const brief = (it) => `${it.type} ${it.text}${it.result?.text ?? ""}${it.abandoned ? "!" : ""}`;
    check(`pieces of ${size}`, transcript.entries.map(brief).join("|"), wanted);
  }
  return wrong;
})();
