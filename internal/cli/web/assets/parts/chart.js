// The frame of a plot, with its grid and its labels, and the shapes that are drawn in it.

// These colours read on a light and on a dark page.
const colours = ["#4c7df0", "#f0883e", "#2fa36b", "#d9508a", "#9a6ee8", "#17a2b8", "#c9a100", "#e5534b", "#7d8590", "#6aa84f"];

function colourOf(i) {
  return colours[i % colours.length];
}

const labelCharacterWidth = 6.6;

// layOut places two axes in a box. The x and y of its result give the place of a value inside the frame.
function layOut(box, xAxis, yAxis) {
  const top = 6;
  const height = Math.max(1, box.height - top - 22);
  const yTicks = yAxis.ticks(clamp(Math.round(height / 45), 3, 10));
  const left = 10 + labelCharacterWidth * Math.max(3, ...yTicks.map((tick) => tick.label.length));
  const width = Math.max(1, box.width - left - 14);
  const xTicks = xAxis.ticks(clamp(Math.round(width / 90), 2, 12));
  // What lies far outside the frame is brought nearer, since a browser draws nothing of a path with huge numbers.
  const place = (pixels) => Math.round(10 * clamp(pixels, -1e5, 1e5)) / 10;
  const x = (value) => place(xAxis.share(value) * width);
  const y = (value) => place((1 - yAxis.share(value)) * height);
  return { top, left, width, height, xTicks, yTicks, x, y };
}

function drawChart(chart, shapes) {
  const { top, left, width, height, xTicks, yTicks, x, y } = chart;
  const grid = [...xTicks.map(({ value }) => `M${x(value)} 0v${height}`), ...yTicks.map(({ value }) => `M0 ${y(value)}h${width}`)];
  return el("svg",
    el("g", { transform: `translate(${left} ${top})` },
      el("path.gridlines", { d: grid.join("") }),
      el("g.x-labels", xTicks.map(({ value, label }) => el("text", { x: x(value), y: height + 16 }, label))),
      el("g.y-labels", yTicks.map(({ value, label }) => el("text", { x: -8, y: y(value) + 4 }, label))),
      el("svg", { width, height }, shapes)));
}

// linePath joins points, each a pair of places or null for a gap. A point between two gaps is a dot.
function linePath(points) {
  return points.map((point, i) => (point ? (points[i - 1] ? `L${point}` : `M${point}h0`) : "")).join("");
}

// bandPath encloses what lies between two rows of points.
function bandPath(upper, lower) {
  return upper.length > 0 ? `M${[...upper, ...lower.toReversed()].join("L")}Z` : "";
}
