// The parts of a page that compares runs.

function ComparedRuns({ runs, lines }) {
  const source = useContext(Source);
  const row = (run) => {
    const line = lines.find((other) => other.runs.some((id) => id === run.id || id.startsWith(`${run.id}.`)));
    const label = [line && swatch(line.colour), runLink(run.id, run.label)];
    return keyed(run.id, [label, badge(shownState(run, source)), run.target, when(run.created), took(run), el("code.dim", run.id)]);
  };
  const names = new Set(runs.map((run) => run.name));
  return [
    el("header", el("h1", `${runs.length} runs`, names.size === 1 && ` of ${runs[0].name}`)),
    el("div.card.below", table(["Run", "State", "Target", "Created", "Took", "Id"], runs.map(row))),
  ];
}

function differences(runs) {
  // A run with no record of its packages would seem to lack them all.
  const areRecorded = runs.every((run) => Object.keys(run.packages ?? {}).length > 0);
  const packagesOf = (run) => Object.entries(areRecorded ? run.packages : {}).map(([name, version]) => [`package ${name}`, version]);
  const settings = runs.map((run) => ({ ...run.parameters, ...run.settings, ...Object.fromEntries(packagesOf(run)) }));
  const names = tally(settings).filter((key) => key.differs).map((key) => key.name).sort(compareNaturally);
  const rows = names.map((name) => [el("span.dim", name), ...settings.map((values) => el("code", own(values, name) ?? "–"))]);
  const content = rows.length > 0 ? el("div.card.wraps.tall", table(["", ...runs.map((run) => run.label)], rows)) : el("p.dim", "None.");
  return section("Settings that differ", content);
}

function codeChanges(runs) {
  const line = (text) => el({ "+": "span.added", "-": "span.removed", "@": "span.dim" }[text[0]] ?? "span", `${text}\n`);
  const card = (run, diff) => el("details.card", { open: run.diffs.length <= 3 },
    el("summary", el("code", diff.path), el("span.dim", ` from ${runs[0].label} to ${run.label}`)),
    el("pre", diff.text.trimEnd().split("\n").map(line)));
  const cards = runs.flatMap((run) => (run.diffs ?? []).map((diff) => card(run, diff)));
  return cards.length > 0 && section("Code that differs", cards);
}
