// The elements that all pages are made of. Preact changes only what differs from one drawing to the next,
// so clicks, focus, selected text and scroll positions last while a page is live.

// el("td.number", {title: "…"}, child, …) describes an element, and el(Component, {…}) a component.
// A string is always text, and never markup.
function el(selector, ...children) {
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  if (typeof selector !== "string") return preact.h(selector, properties, ...children);
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, properties.class].filter(Boolean).join(" ") || undefined;
  return preact.h(tag, { ...properties, class: className }, ...children);
}

// table takes a list of headings, or null, and a list of cells for each row.
function table(header, rows) {
  const cells = (tag, contents) => contents.map((content) => el(tag, content));
  const head = header && el("thead", el("tr", cells("th", header)));
  const body = rows.map((row) => el("tr", { key: row.key }, cells("td", row)));
  return el("div.scroll", el("table", head, el("tbody", body)));
}

// keyed gives a row an identity, so that it moves with its content when the order changes.
function keyed(key, row) {
  return Object.assign(row, { key });
}

function section(title, ...content) {
  return el("section", el("h2", title), ...content);
}

function badge(state) {
  return el(`span.badge.${state}`, state);
}

function swatch(colour) {
  return el("i.swatch", { style: { background: colour } });
}

// prose shows one of sortie's own sentences, which put code between backquotes.
function prose(sentence) {
  return sentence.split("`").map((piece, i) => (i % 2 ? el("code", piece) : piece));
}

function note(sentence) {
  return el("p.note", prose(sentence));
}

function problemNote(problem) {
  return note([problem.message, problem.fix].filter(Boolean).join("; "));
}

function searchBox(label, value, change) {
  const onInput = (event) => change(event.target.value);
  return el("input", { type: "search", placeholder: label, "aria-label": label, value, onInput });
}

// menu takes its choices as pairs of a value and its text.
function menu(label, value, choices, change) {
  const options = choices.map(([choice, text]) => el("option", { key: choice, value: choice }, text));
  return el("select", { "aria-label": label, value, onChange: (event) => change(event.target.value) }, options);
}

function checkbox(label, checked, change) {
  return el("label", el("input", { type: "checkbox", checked, onChange: (event) => change(event.target.checked) }), label);
}

// Dialog shows its children over the page, until Escape, its button or a click beside it closes it.
function Dialog({ onClose, children }) {
  const dialog = useRef();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const closeIfBeside = (event) => {
    if (event.target === dialog.current) onClose();
  };
  const button = el("button.quiet.close", { onClick: onClose, "aria-label": "Close" }, "×");
  return el("dialog", { ref: dialog, onClose, onMouseDown: closeIfBeside }, el("div", button, children));
}
