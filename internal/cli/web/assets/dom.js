"use strict";

// el("td.number", {title: "…"}, child, …) makes an element. A string is always text, never markup.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

function table(header, rows) {
  const cell = (tag) => (content) => el(tag, content);
  return el("div.scroll", el("table", header && el("thead", el("tr", header.map(cell("th")))), el("tbody", rows.map((row) => el("tr", row.map(cell("td")))))));
}

// A slot is a part of a page that is drawn again only when its data has changed, so that selections and scrolling last.
function slot(title, draw) {
  const element = el("section", { hidden: true });
  let drawn;
  element.show = (data) => {
    const key = JSON.stringify(data);
    if (key === drawn) return;
    drawn = key;
    const content = data && draw(data);
    element.hidden = !content;
    element.replaceChildren(...[title && el("h2", title), content].flat().filter(Boolean));
  };
  return element;
}

const badge = (state) => el(`span.badge.${state}`, state);
const isFinal = (run) => !["preparing", "queued", "running"].includes(run.state);

function number(value) {
  if (value == null) return "";
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-3 || size >= 1e7) ? value.toExponential(3).replace(/\.?0+e/, "e") : String(+value.toPrecision(5));
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

const secondsBetween = (from, to) => Math.max(0, ((to ? new Date(to) : new Date()) - new Date(from)) / 1000);

function duration(from, to) {
  if (!from) return "";
  const s = secondsBetween(from, to);
  if (s < 60) return `${s.toFixed(s < 10 ? 1 : 0)}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${Math.floor(s % 60)}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor((s / 60) % 60)}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor((s / 3600) % 24)}h`;
}

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// Sentences of sortie's own put code between backquotes.
const prose = (sentence) => sentence.split("`").map((piece, i) => (i % 2 ? el("code", piece) : piece));

function themeButton() {
  const toggle = () => {
    const root = document.documentElement;
    const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.style.colorScheme = isDark ? "light" : "dark";
  };
  return el("button.quiet", { onclick: toggle, title: "Light or dark", ariaLabel: "Light or dark" }, "◐");
}
