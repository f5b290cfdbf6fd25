// These colours, and the grey of the axes, read on a light and on a dark page.
const colours = ["#4c7df0", "#f0883e", "#2fa36b", "#d9508a", "#9a6ee8", "#17a2b8", "#c9a100", "#e5534b", "#7d8590", "#6aa84f"];
const colourOf = (i) => colours[i % colours.length];
const axis = { stroke: "#838b98", font: "11px system-ui, sans-serif", grid: { stroke: "#838b9822", width: 1 }, ticks: { show: false } };
const tickLabels = (_, ticks) => ticks.map((tick) => (tick == null ? "" : Math.abs(tick) >= 1e4 && Math.abs(tick) < 1e13 ? Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format(tick) : number(tick)));
const plotHeight = 220;

// smooth is a moving average that does not lean towards zero at its start. The points of a thinned line are
// its extremes, so there it averages the means of the stretches, each of which counts for as many values as it had.
function smooth({ values, means, counts }, weight) {
  if (weight === 0) return values;
  let sum = 0;
  let share = 0;
  return (means ?? values).map((value, i) => {
    const kept = weight ** (counts?.[i] ?? 1);
    sum = sum * kept + value * (1 - kept);
    share = share * kept + 1 - kept;
    return sum / share;
  });
}

// mount keeps the plot that make returns as wide as its holder.
function mount(holder, make) {
  let plot;
  const fit = () => {
    if (holder.clientWidth === 0) return;
    plot ??= make(holder.clientWidth);
    plot.setSize({ width: holder.clientWidth, height: plotHeight });
  };
  const observer = new ResizeObserver(() => requestAnimationFrame(fit));
  observer.observe(holder);
  const destroy = () => {
    observer.disconnect();
    plot?.destroy();
  };
  return { get: () => plot, destroy };
}

// linePlot returns a card whose show takes lines of {label, colour, steps, values}. Dragging zooms, and a double click goes back.
function linePlot(title) {
  const holder = el("div.plot");
  const legend = el("div.legend");
  const card = el("figure.card", el("figcaption", title), holder, legend);
  let mounted, shape, shown, data;

  const readOut = (plot) => {
    const at = plot?.cursor.idx;
    const lastValue = (line) => (line.diverged ? Number.NaN : line.values.at(-1));
    const shownValue = (line, i) => (at == null ? lastValue(line) : plot.data[2 + 2 * i][at]);
    const items = shown.map((line, i) => el("span", el("i", { style: `background:${line.colour}` }), line.label, " ", el("b", number(shownValue(line, i)))));
    legend.replaceChildren(...items, el("span.dim", at == null ? "" : `step ${plot.data[0][at]}`));
  };
  const make = (width, { log }) => new uPlot({
    width, height: plotHeight, legend: { show: false }, padding: [8, 14, 0, 0],
    scales: { x: { time: false }, y: { distr: log ? 3 : 1 } },
    axes: [{ ...axis, size: 28, values: tickLabels }, { ...axis, size: 58, values: tickLabels }],
    series: [{}, ...shown.flatMap((line) => [
      { stroke: `${line.colour}40`, width: 1, spanGaps: true, points: { show: false } },
      { stroke: line.colour, width: 1.6, spanGaps: true, points: { show: () => line.values.length < 3, size: 6, fill: line.colour } },
    ])],
    hooks: { setCursor: [readOut] },
  }, data, holder);

  card.show = (lines, options) => {
    shown = lines;
    const drawable = (values) => values.map((value) => (options.log && value <= 0 ? null : value));
    data = uPlot.join(lines.map((line) => [line.steps, drawable(line.values), drawable(smooth(line, options.smoothing))]));
    const plot = mounted?.get();
    const next = JSON.stringify([lines.map((line) => line.label), options.log]);
    if (next !== shape) {
      mounted?.destroy();
      [mounted, shape] = [mount(holder, (width) => make(width, options)), next];
    } else if (plot) {
      const steps = plot.data[0];
      const isZoomed = steps.length > 1 && (plot.scales.x.min > steps[0] || plot.scales.x.max < steps.at(-1));
      plot.setData(data, !isZoomed);
      if (isZoomed) plot.redraw();
    }
    readOut();
  };
  return card;
}

// plotGrid returns a section whose show takes a Map from each plot's title to its lines.
function plotGrid(title) {
  const options = { log: false, smoothing: 0 };
  const cards = new Map();
  const grid = el("div.grid");
  let plots = new Map();
  const draw = () => {
    for (const [name, lines] of plots) {
      if (!cards.has(name)) cards.set(name, grid.appendChild(linePlot(name)));
      cards.get(name).show(lines, options);
    }
  };
  const control = (label, properties, key, read) => {
    const oninput = (event) => {
      options[key] = read(event.target);
      draw();
    };
    return el("label", label, el("input", { ...properties, name: key, oninput }));
  };
  const section = el("section", { hidden: true }, el("header", el("h2", title), el("span.dim", "drag to zoom, double-click to go back"),
    control("Smoothing", { type: "range", min: 0, max: 0.99, step: 0.01, value: 0 }, "smoothing", (input) => +input.value),
    control("Log scale", { type: "checkbox" }, "log", (input) => input.checked)), grid);
  let drawn;
  section.show = (next) => {
    const key = JSON.stringify([...next]);
    if (key === drawn) return;
    [drawn, plots, section.hidden] = [key, next, next.size === 0];
    draw();
  };
  return section;
}

// scatterPlot draws each trial's result against one parameter. The first trial is the best.
function scatterPlot(param, trials, metric) {
  const names = param.values;
  const xOf = (trial) => (names ? names.findIndex((name) => name === trial.params[param.name] || +name === trial.params[param.name]) : +trial.params[param.name]);
  const sorted = trials.toSorted((a, b) => xOf(a) - xOf(b));
  const values = trials.map((trial) => trial.value);
  const isWide = Math.min(...values) > 0 && Math.max(...values) / Math.min(...values) > 100;
  const dots = (colour, diameter) => ({ stroke: colour, paths: () => null, points: { show: true, size: diameter, fill: colour } });
  const margin = (_, low, high) => (names ? [-0.5, names.length - 0.5] : param.log ? [low / 1.5, high * 1.5] : [low - (high - low || 1) / 20, high + (high - low || 1) / 20]);
  const holder = el("div.plot");
  mount(holder, (width) => new uPlot({
    width, height: plotHeight, legend: { show: false }, cursor: { show: false }, padding: [8, 14, 0, 0],
    scales: { x: { time: false, distr: param.log ? 3 : 1, range: margin }, y: { distr: isWide ? 3 : 1 } },
    axes: [names ? { ...axis, size: 28, splits: () => names.map((_, i) => i), values: () => names } : { ...axis, size: 28, values: tickLabels }, { ...axis, size: 58, values: tickLabels }],
    series: [{}, dots(`${colours[0]}aa`, 7), dots(colours[1], 11)],
  }, [sorted.map(xOf), sorted.map((trial) => trial.value), sorted.map((trial) => (trial === trials[0] ? trial.value : null))], holder));
  return el("figure.card", el("figcaption", `${metric} against ${param.name}`), holder);
}
