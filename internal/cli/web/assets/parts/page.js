// The page of one run, of a sweep, or of several runs side by side.

function RunsPage({ refs, view }) {
  const source = useContext(Source);
  const isOver = (page) => !source.isLive || (page?.isWhole && page.runs.every(isFinal));
  const restOf = (page, began) => (isOver(page) ? null : Math.max(1000, restAfter(began)));
  const [page, hurry] = usePolling(() => source.page(refs), restOf);
  useTitle(page ? `${page.runs.map((run) => run.label).join(", ")} · sortie` : "sortie");
  if (!page) return el("main", el("p.dim.waiting", "Loading…"));

  const lines = activeLines(page, view);
  const plots = el(Plots, { page, lines, view });
  const [run] = page.runs;
  if (page.runs.length > 1) {
    return el("main", el(ComparedRuns, { runs: page.runs, lines }), remarks(page.runs), differences(page.runs), plots, codeChanges(page.runs));
  }
  return el("main",
    el(Heading, { run, hurry }),
    remarks(page.runs),
    plots,
    run.sweep ? el(Sweep, { run }) : el(Produced, { run }),
    el(Facts, { run }));
}

// RunLink leads to the page of some runs. A report has no other pages, so there it is only its text.
function RunLink({ to, children }) {
  return useContext(Source).isLive ? el("a", { href: `#${to}` }, children) : children;
}

function runLink(to, ...children) {
  return el(RunLink, { to }, ...children);
}

// remarks has what the user should read first: why runs have failed, where they hang, and their warnings.
function remarks(runs) {
  const cards = runs.map((run) => {
    const prefix = runs.length > 1 ? `${run.label}: ` : "";
    const notes = [...(run.warnings ?? []), ...(run.notes ?? [])];
    return [run.why && diagnosis(run.why, prefix), run.stall && !isFinal(run) && stall(run, prefix), notes.map((text) => note(prefix + text))];
  });
  return el("div.remarks", cards);
}

function diagnosis(why, prefix) {
  const evidence = (item) => el("pre", el("span.dim", `${item.source}${item.line ? `:${item.line}` : ""}  `), item.text);
  const changed = why.changed ? [...why.changed.files, ...why.changed.settings, ...(why.changed.packages ?? [])] : [];
  return el("div.card.why",
    el("p", el("b", prefix, why.cause), " ", prose(why.summary)),
    why.evidence.map(evidence),
    el("p", el("b", "Fix"), " ", prose(why.fix)),
    changed.length > 0 && el("p.dim", "Changed since run ", runLink(why.changed.since, why.changed.since), ` succeeded: ${changed.slice(0, 12).join("; ")}`));
}

function stall(run, prefix) {
  return el("div.card.why.stall",
    el("p", el("b", prefix, run.message), `, since ${when(run.stall.since)}`),
    run.stall.summary && el("pre", run.stall.summary),
    el("p", prose(`\`sortie stacks ${run.id}\` shows where each process is.`)));
}
