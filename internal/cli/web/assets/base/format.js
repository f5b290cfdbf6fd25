// Numbers, sizes and times as text.

function number(value, digits = 5) {
  if (value == null) return "";
  const magnitude = Math.abs(value);
  if (magnitude !== 0 && (magnitude < 1e-3 || magnitude >= 1e7)) {
    return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  }
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

function withSpread(mean, spread) {
  return spread == null ? number(mean) : `${number(mean)} ± ${number(spread, 3)}`;
}

function count(n, noun) {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

function size(bytes) {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

function secondsBetween(from, to) {
  return Math.max(0, ((to ? new Date(to) : new Date()) - new Date(from)) / 1000);
}

function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${Math.floor(seconds % 60)}s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h ${Math.floor((seconds / 60) % 60)}m`;
  return `${Math.floor(seconds / 86400)}d ${Math.floor((seconds / 3600) % 24)}h`;
}

// took says how long a run has run, or "" if it has not started.
function took(run) {
  return run.started ? duration(secondsBetween(run.started, run.ended ?? run.as_of)) : "";
}

const dateFormat = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

function when(time) {
  return dateFormat.format(new Date(time));
}

function isFinal(run) {
  return !["preparing", "queued", "running"].includes(run.state);
}

// matcher returns a test of whether a text has all the words of a filter, in capitals or not.
function matcher(filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

const compareNaturally = new Intl.Collator("en", { numeric: true }).compare;

// toggled returns a list without an item if it has it, and else with it.
function toggled(list, item) {
  return list.includes(item) ? list.filter((other) => other !== item) : [...list, item];
}
