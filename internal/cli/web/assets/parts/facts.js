// The cards at the end of a run's page: its parameters, where it came from, its timeline, its peak use and its packages.

function Facts({ run }) {
  return el("div.columns", parameters(run), origin(run), timeline(run), peakUse(run.roles), packages(run));
}

function pairs(entries) {
  return table(null, entries.map(([name, value]) => [el("span.dim", name), el("code", value)]));
}

function parameters(run) {
  const { command, ...others } = run.parameters;
  const entries = [command && ["command", command], ...Object.entries(others), ...Object.entries(run.settings)];
  return section("Parameters", el("div.card.wraps.tall", pairs(entries.filter(Boolean))));
}

function packages(run) {
  const versions = Object.entries(run.packages ?? {});
  return versions.length > 0 && section("Installed packages", el("div.card.tall", pairs(versions)));
}

function origin(run) {
  const tree = { true: ", with uncommitted changes", false: ", with a clean tree" }[run.plan.git_dirty] ?? "";
  const images = run.plan.roles.map((role) => role.image).filter(Boolean);
  const entries = [
    ["again", `sortie rerun ${run.id}`],
    ["it ran", run.command],
    ["commit", run.git_commit && run.git_commit + tree],
    ["snapshot", run.snapshot],
    ...images.map((image) => ["image", `${image.given} ${image.digest ?? image.data?.tree ?? ""}`]),
    ["rerun of", run.rerun_of && runLink(run.rerun_of, run.rerun_of)],
  ];
  const plan = el("details", el("summary", "The resolved job"), el("pre", JSON.stringify(run.plan, null, 2)));
  return section("To reproduce it", el("div.card.wraps", pairs(entries.filter(([, value]) => value)), plan));
}

// bar fills a share of its width, from another share on.
function bar(from, share) {
  const style = { marginLeft: `${Math.min(99, 100 * from)}%`, width: `${Math.min(100, Math.max(1, 100 * share))}%` };
  return el("span.bar", el("span", { style }));
}

function timeline(run) {
  const steps = run.timeline.filter((step) => step.name !== "submitted");
  if (steps.length === 0) return null;
  const endOf = (step) => step.ended ?? run.ended ?? run.as_of;
  const began = steps[0].started;
  const whole = secondsBetween(began, endOf(steps.at(-1))) || 1;
  const row = (step) => {
    const seconds = secondsBetween(step.started, endOf(step));
    const name = [steps.at(-1).attempt > 1 && el("span.dim", `${step.attempt} `), step.name, step.detail && el("span.dim", ` ${step.detail}`)];
    return [name, duration(seconds), bar(secondsBetween(began, step.started) / whole, seconds / whole)];
  };
  return section("Timeline", el("div.card.tall", table(null, steps.map(row))));
}

function peakUse(roles) {
  const rows = roles.filter((role) => role.peak).flatMap(({ name, peak, asked }) => {
    const row = (what, used, of, show) => [
      [roles.length > 1 && el("span.dim", `${name} `), what],
      of ? `${show(used)} of ${show(of)}` : show(used),
      of ? bar(0, used / of) : "",
    ];
    const ofHost = [row("Memory", peak.memory_bytes, asked.memory_bytes, size), row("CPUs", peak.cpus, asked.cpus, String)];
    if (!peak.gpu_capacity_bytes) return ofHost;
    return [
      ...ofHost,
      row("GPU memory", peak.gpu_memory_bytes ?? 0, peak.gpu_capacity_bytes, size),
      row("GPU busy, on average", peak.gpu_busy_percent ?? 0, 100, (percent) => `${percent}%`),
    ];
  });
  return rows.length > 0 && section("Peak use of a node", el("div.card", table(null, rows)));
}
