// The section of plots, with the controls that they share. Each control is a setting in the address.

// With more metrics than this, those whose names start alike, as in "train/loss", are grouped.
const ungroupedMetrics = 6;

// activeLines returns the lines that a page draws, each with its key and colour. A mean over seeds has steps, and no times.
function activeLines(page, view) {
  const isAveraged = page.means && view.get("seeds") !== "each" && view.get("x") !== "time";
  const lines = (isAveraged ? page.means : page.lines) ?? [];
  return lines.map((line, i) => ({ ...line, key: line.runs.join(","), colour: colourOf(i) }));
}

function Plots({ page, lines, view }) {
  // The slider's value goes into the address when it is let go, since browsers limit how often that may change.
  const [dragged, setDragged] = useState(null);
  const smoothing = dragged ?? clamp(Number(view.get("smoothing")) || 0, 0, 0.999);
  const metrics = page.metrics ?? [];
  // The use of machines is that of single runs, whose colours are not those of the means.
  const usage = lines.every((line) => line.runs.length === 1) && !page.runs[0].sweep ? (page.usage ?? []) : [];
  if (lines.length === 0 || metrics.length + usage.length === 0) return null;

  const shared = { lines, view, revision: page.revision, isAlone: page.runs.length === 1 && !page.runs[0].sweep };
  const plots = [
    ...leadingFirst(metrics, page.runs[0].sweep?.metric).map((metric) => ({ ...shared, id: metric, metric, smoothing, byTime: view.get("x") === "time" })),
    ...usage.map((metric) => ({ ...shared, id: `use of ${metric}`, metric, isUsage: true, smoothing: 0, byTime: true })),
  ];
  const isWanted = matcher(view.get("metrics"));
  const groups = Map.groupBy(plots.filter((plot) => isWanted(plot.id)), (plot) => groupOf(plot, metrics.length));
  const enlarged = plots.find((plot) => plot.id === view.get("enlarge"));

  const commit = (event) => {
    view.set({ smoothing: Number(event.target.value) });
    setDragged(null);
  };
  const slider = { type: "range", name: "smoothing", min: 0, max: 0.99, step: 0.01, value: smoothing };
  const controls = el("header",
    el("h2", "Metrics"),
    el("span.dim.hint", "drag to zoom, double-click to go back"),
    el("span.spacer"),
    plots.length > 1 && searchBox("Filter metrics", view.get("metrics"), (text) => view.set({ metrics: text })),
    page.means && view.get("x") !== "time" && checkbox("Mean over seeds", view.get("seeds") !== "each", (isOn) => view.set({ seeds: !isOn && "each" })),
    el("label", "Smoothing", el("input", { ...slider, onInput: (event) => setDragged(Number(event.target.value)), onChange: commit }), el("output", smoothing.toFixed(2))),
    menu("x axis", view.get("x"), [["", "By step"], ["time", "By time"]], (x) => view.set({ x })));

  return el("section", controls,
    groups.size === 0 && el("p.dim", "No metric matches this filter."),
    [...groups].sort(([a], [b]) => (a !== "") - (b !== "")).map(([name, members]) => plotGroup(name, members)),
    enlarged && el(Dialog, { onClose: () => view.set({ enlarge: "" }) }, el(LinePlot, { ...enlarged, isLarge: true })));
}

function leadingFirst(metrics, leading) {
  return metrics.toSorted((a, b) => (b === leading) - (a === leading));
}

function groupOf(plot, metricCount) {
  if (plot.isUsage) return "CPU, memory and GPU use";
  const slash = plot.metric.indexOf("/");
  return metricCount > ungroupedMetrics && slash > 0 ? plot.metric.slice(0, slash) : "";
}

function plotGroup(name, plots) {
  const grid = el("div.grid", { key: "" }, plots.map((plot) => el(LinePlot, { key: plot.id, ...plot })));
  if (!name) return grid;
  return el("details.group", { key: name, open: true }, el("summary", name, el("span.dim", ` ${plots.length}`)), grid);
}
