// reportPage returns a page whose show takes the reports of one run or of several. live has what only the dashboard can do.
function reportPage(live) {
  const link = (id, label) => (live ? el("a", { href: `#${id}` }, label) : label);
  const parts = {
    head: slot("", (runs) => (runs.length === 1 ? heading(runs[0], live) : comparedRuns(runs, link))),
    why: slot("", (runs) => runs.length > 0 && runs.map(diagnosis)),
    notes: slot("", (notes) => notes.length > 0 && notes.map((note) => el("p.note", prose(note)))),
    plots: plotGrid("Metrics"),
    effects: slot("Parameters against the result", effects),
    trials: slot("Trials", (run) => run.trials && trialsTable(run, link)),
    differences: slot("Settings that differ", differences),
    code: slot("Code that differs", (runs) => runs.some((run) => run.diffs) && runs.map((run) => codeChanges(run, runs[0].label))),
    timeline: slot("Timeline", timeline),
    usage: slot("Peak use of a node", usage),
    settings: slot("Parameters", (settings) => el("div.card", table(null, Object.entries(settings).map(([key, value]) => [el("span.dim", key), el("code", value)])))),
    origin: slot("To reproduce it", origin),
    files: slot("Files", files),
    log: logPane(),
  };
  const { head, why, notes, plots, effects: scatter, trials, differences: settings, code, files: produced, log } = parts;
  const page = el("main", head, why, notes, plots, scatter, trials, settings, code, produced,
    el("div.columns", parts.timeline, parts.usage, parts.settings, parts.origin), log);

  page.show = (runs) => {
    const names = runs.map((run) => run.name);
    for (const run of runs) run.label = names.indexOf(run.name) === names.lastIndexOf(run.name) ? run.name : `${run.name} ${run.id}`;
    const pick = (run, keys) => Object.fromEntries(keys.split(" ").map((key) => [key, run[key]]));
    const only = runs.length === 1 ? runs[0] : null;
    document.title = `${runs.map((run) => run.label).join(", ")} · sortie`;

    head.show(runs.map((run) => ({ ...pick(run, "id name label state message target created attempt"), took: duration(run.started, run.ended ?? run.as_of), asOf: !live && !isFinal(run) && run.as_of })));
    why.show(runs.filter((run) => run.why).map((run) => ({ ...run.why, label: only ? "" : run.label })));
    notes.show(runs.flatMap((run) => [...(run.warnings ?? []), ...(run.skipped ?? []).map((note) => `Skipped in ${note}`), ...divergences(run, !only)]));
    plots.show(linesOf(runs));
    scatter.show(only && pick(only, "sweep trials"));
    trials.show(only && pick(only, "sweep trials"));
    settings.show(!only && runs.map((run) => pick(run, "label settings")));
    code.show(!only && runs.map((run) => pick(run, "label diffs")));
    parts.timeline.show(only?.timeline.map((step) => ({ ...step, ended: step.ended ?? only.ended ?? only.as_of })));
    parts.usage.show(only?.roles);
    parts.settings.show(only?.settings);
    parts.origin.show(only && pick(only, "id git_commit snapshot rerun_of made_from plan"));
    produced.show(only && pick(only, "files more_files"));
    log.show(only?.log);
  };
  return page;
}

function heading(run, live) {
  const cancel = live && !isFinal(run) && el("button.danger", { onclick: () => confirm(`Cancel ${run.name}? Its files are kept.`) && live.cancel(run.id) }, "Cancel");
  const facts = [el("code", run.id), `on ${run.target}`, when(run.created), run.took && `${isFinal(run) ? "took" : "running for"} ${run.took}`, run.attempt > 1 && `attempt ${run.attempt}`,
    run.asOf && `as of ${when(run.asOf)}`];
  return [el("header", el("h1", run.name), badge(run.state), el("span.spacer"), cancel), el("p.facts", facts.filter(Boolean).map((fact) => el("span", fact))), run.message && el("p", prose(run.message))];
}

function comparedRuns(runs, link) {
  const row = (run, i) => [[el("i", { style: `background:${colourOf(i)}` }), link(run.id, run.label)], badge(run.state), run.target, when(run.created), run.took];
  return [el("h1", `${runs.length} runs`), el("div.card", table(["Run", "State", "Target", "Created", "Took"], runs.map(row)))];
}

function diagnosis(why) {
  const changed = why.changed && [...why.changed.files, ...why.changed.settings];
  return el("div.card.why", el("p", el("b", why.label && `${why.label}: `, why.cause), " ", prose(why.summary)),
    why.evidence.map((e) => el("pre", el("span.dim", `${e.source}${e.line ? `:${e.line}` : ""}  `), e.text)),
    el("p", el("b", "Fix"), " ", prose(why.fix)),
    changed?.length > 0 && el("p.dim", `Changed since run ${why.changed.since} succeeded: ${changed.slice(0, 12).join("; ")}`));
}

// divergences has a note for each metric whose plot ends before the run did.
function divergences(run, isCompared) {
  const note = (series) => {
    const after = series.steps.length > 0 ? ` after step ${series.steps.at(-1)}` : "";
    return `${isCompared ? `${run.label}: ` : ""}${series.name} became NaN, infinite or missing${after}`;
  };
  return (run.series ?? []).filter((series) => series.diverged).map(note);
}

function linesOf(runs) {
  const plots = new Map();
  const add = (title, series, label, i) => series.values.length > 0 && plots.set(title, [...(plots.get(title) ?? []), { ...series, label, colour: colourOf(i) }]);
  runs.forEach((run, i) => {
    for (const series of run.series ?? []) add(series.name, series, runs.length > 1 ? run.label : "last", i);
    if (runs.length === 1) for (const [rank, curve] of (run.curves ?? []).entries()) add(`${run.sweep.metric} in the best trials`, curve, curve.name, rank);
    else if (run.curves) add(run.sweep.metric, run.curves[0], `${run.label}, ${run.curves[0].name}`, i);
  });
  return plots;
}

function effects({ sweep, trials }) {
  const ranked = trials?.filter((trial) => trial.value != null && ["succeeded", "stopped"].includes(trial.state));
  return ranked?.length > 0 && el("div.grid", sweep.params.map((param) => scatterPlot(param, ranked, sweep.metric)));
}

function trialsTable({ sweep, trials }, link) {
  const row = (trial) => [link(trial.id, `trial ${trial.trial}`), badge(trial.state), el("b", number(trial.value)), ...sweep.params.map((param) => String(trial.params[param.name])), el("span.dim", trial.message)];
  return el("div.card.tall", table(["", "State", sweep.metric ?? "", ...sweep.params.map((param) => param.name), ""], trials.map(row)));
}

function differences(runs) {
  const keys = [...new Set(runs.flatMap((run) => Object.keys(run.settings)))].sort();
  const rows = keys.filter((key) => runs.some((run) => run.settings[key] !== runs[0].settings[key])).map((key) => [el("span.dim", key), ...runs.map((run) => el("code", run.settings[key] ?? "–"))]);
  return rows.length > 0 ? el("div.card", table(["", ...runs.map((run) => run.label)], rows)) : el("p.dim", "None.");
}

function codeChanges(run, base) {
  const line = (text) => el({ "+": "span.added", "-": "span.removed", "@": "span.dim" }[text[0]] ?? "span", `${text}\n`);
  return el("div", run.diffs?.map((diff) => el("details.card", { open: run.diffs.length <= 3 },
    el("summary", el("code", diff.path), el("span.dim", ` from ${base} to ${run.label}`)), el("pre", diff.text.trimEnd().split("\n").map(line)))));
}

const bar = (from, share) => el("span.bar", el("span", { style: `margin-left:${Math.min(99, 100 * from)}%;width:${Math.min(100, Math.max(1, 100 * share))}%` }));

function timeline(all) {
  const steps = all.filter((step) => step.name !== "submitted");
  if (steps.length === 0) return null;
  const whole = secondsBetween(steps[0].started, steps.at(-1).ended) || 1;
  const row = (step) => [[steps.at(-1).attempt > 1 && el("span.dim", `${step.attempt} `), step.name, step.detail && el("span.dim", ` ${step.detail}`)], duration(step.started, step.ended),
    bar(secondsBetween(steps[0].started, step.started) / whole, secondsBetween(step.started, step.ended) / whole)];
  return el("div.card", table(null, steps.map(row)));
}

function usage(roles) {
  const rows = roles.filter((role) => role.peak).flatMap(({ name, peak, asked }) => {
    const row = (what, used, of, show) => [[roles.length > 1 && el("span.dim", `${name} `), what], of ? `${show(used)} of ${show(of)}` : show(used), of ? bar(0, used / of) : ""];
    return [row("Memory", peak.memory_bytes, asked.memory_bytes, size), row("CPUs", peak.cpus, asked.cpus, String),
      ...(peak.gpu_capacity_bytes ? [row("GPU memory", peak.gpu_memory_bytes ?? 0, peak.gpu_capacity_bytes, size), row("GPU busy, on average", peak.gpu_busy_percent ?? 0, 100, (n) => `${n}%`)] : [])];
  });
  return rows.length > 0 && el("div.card", table(null, rows));
}

function origin(run) {
  const images = run.plan.roles.filter((role) => role.image).map((role) => ["image", `${role.image.given} ${role.image.digest ?? role.image.data?.tree ?? ""}`]);
  const tree = { true: ", with uncommitted changes", false: ", with a clean tree" }[run.plan.git_dirty] ?? "";
  const earlier = (run.made_from ?? []).map(({ id, name, from, inputs }) => {
    const taken = [...(from ? ["copies of its files"] : []), ...Object.entries(inputs ?? {}).map(([input, path]) => `${path || "."} as the input ${input}`)];
    return ["made from", `${id} (${name}): ${taken.join(", ") || "only its success"}`];
  });
  const rows = [["command", `sortie rerun ${run.id}`], ["commit", run.git_commit && run.git_commit + tree], ["snapshot", run.snapshot], ...images, ["rerun of", run.rerun_of], ...earlier];
  return el("div.card", table(null, rows.filter((row) => row[1]).map(([key, value]) => [el("span.dim", key), el("code", value)])),
    el("details", el("summary", "The resolved job"), el("pre", JSON.stringify(run.plan, null, 2))));
}

function files({ files: all, more_files: more }) {
  if (!all) return null;
  const pictures = all.filter((file) => file.image).map((file) => el("figure.card", el("figcaption", file.path), el("img", { src: file.image, alt: file.path })));
  const rows = all.map((file) => [el("code", file.path), el("span.dim", size(file.size))]);
  return [pictures.length > 0 && el("div.grid", pictures), el("div.card.tall", table(null, more ? [...rows, [`and ${more} more`, ""]] : rows))];
}

// logPane follows the log's end, unless the reader has scrolled away from it.
function logPane() {
  const pane = el("pre.card.log");
  const section = el("section", { hidden: true }, el("h2", "End of the log"), pane);
  section.show = (log = "") => {
    if (log === pane.textContent) return;
    const wasAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 20;
    [pane.textContent, section.hidden] = [log, !log];
    if (wasAtEnd) pane.scrollTop = pane.scrollHeight;
  };
  return section;
}
