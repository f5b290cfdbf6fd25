// One plot of lines: its drawing, its cursor and zoom, and its legend, which reads out the values under the cursor.

// A drag of fewer pixels than this is a click, and no zoom.
const leastDrag = 6;

function LinePlot(props) {
  const { id, view, byTime, isLarge, isUsage } = props;
  const holder = useRef();
  const box = useSize(holder);
  const isNear = useIsNear(holder);
  const [zoom, setZoom] = useState(null);
  const [cursor, setCursor] = useState(null);
  useLayoutEffect(() => setZoom(null), [byTime]);

  const lines = usePlotData(props, zoom, isNear || isLarge);
  const hidden = view.list("hide");
  const wantsLog = view.list("log").includes(id);
  const drawing = useMemo(() => {
    const shown = lines?.filter((line) => !hidden.includes(line.key));
    return shown && box.width > 0 ? drawLines(shown, { box, zoom, byTime, wantsLog, isFromZero: isUsage }) : null;
  }, [lines, box, wantsLog, hidden.join(" ")]);

  const tool = (label, text, onClick, isPressed) => el("button.tool", { onClick, title: label, "aria-label": label, "aria-pressed": isPressed }, text);
  const caption = el("figcaption",
    el("span.name", titleOf(props)),
    zoom && tool("Show it all", "reset", () => setZoom(null)),
    tool("Log axis", "log", () => view.toggle("log", id), wantsLog),
    !isLarge && tool("Enlarge", "⤢", () => view.set({ enlarge: id })));
  return el("figure.card", { class: isLarge && "large", "data-plot": id },
    caption,
    el("div.plot", { ref: holder }, drawing?.picture, drawing && el(Pointer, { drawing, setCursor, setZoom })),
    el(Legend, { ...props, lines: lines ?? [], hidden, cursor }),
    drawing?.remark && el("p.remark", drawing.remark));
}

function titleOf({ metric, isUsage }) {
  if (!isUsage) return metric;
  if (isMemory(metric)) return `${metric} (GB)`;
  return metric.endsWith("cpu") ? `${metric} (cores)` : `${metric} (%)`;
}

// drawLines returns the picture of some lines, with its layout and its x axis, and a remark on what it cannot show.
function drawLines(lines, { box, zoom, byTime, wantsLog, isFromZero }) {
  const near = lines.map((line) => (zoom ? around(line.points, zoom) : line.points));
  const inside = near.flat().filter((point) => !zoom || (point.x >= zoom[0] && point.x <= zoom[1]));
  const points = inside.length > 1 ? inside : near.flat();

  const positives = points.filter((point) => point.value > 0).length;
  const isLog = wantsLog && positives > 0;
  const fits = (value) => !isLog || value > 0;
  const heights = points.flatMap((point) => [point.value, point.y, ...edgesOf(point)]).concat(isFromZero ? [0] : []).filter(fits);
  const xAxis = numberAxis(zoom ?? extent(points.map((point) => point.x)), { isTime: byTime, isWhole: true });
  const chart = layOut(box, xAxis, numberAxis(extent(heights), { isLog, margin: 0.04 }));

  const shapes = lines.map((line, i) => drawLine(line, near[i], chart, fits));
  let remark;
  if (byTime && lines.some((line) => line.hasValues && !line.last)) remark = "Values that were logged without a time are not shown.";
  if (isLog && positives < points.length) remark = "Values of zero or below have no place on a log axis.";
  if (wantsLog && !isLog && points.length > 0) remark = "No value is above zero, so the axis stays linear.";
  return { picture: drawChart(chart, shapes), chart, xAxis, remark };
}

// edgesOf returns the lower and the upper edge of the band around a point.
function edgesOf({ y, spread }) {
  return [finite(y - spread), finite(y + spread)];
}

function drawLine(line, points, chart, fits) {
  const path = (key) => linePath(points.map((point) => (fits(point[key]) ? [chart.x(point.x), chart.y(point[key])] : null)));
  const banded = points.filter((point) => point.seeds && fits(point.y));
  const edge = (side) => banded.map((point) => {
    const value = edgesOf(point)[side];
    return [chart.x(point.x), fits(value) ? chart.y(value) : chart.height];
  });
  const isSmoothed = points.some((point) => point.y !== point.value);
  return el("g", { key: line.key, stroke: line.colour, fill: line.colour },
    banded.length > 1 && el("path.band", { d: bandPath(edge(1), edge(0)) }),
    isSmoothed && el("path.raw", { d: path("value") }),
    el("path.line", { d: path("y"), class: points.length === 1 && "lone" }));
}

// Pointer lies over a plot's frame. It follows the cursor, and zooms to what is dragged over.
function Pointer({ drawing: { chart, xAxis }, setCursor, setZoom }) {
  const [at, setAt] = useState(null);
  const [from, setFrom] = useState(null);
  const placeOf = (event) => clamp(event.clientX - event.currentTarget.getBoundingClientRect().left, 0, chart.width);
  const valueAt = (place) => xAxis.valueAt(place / chart.width);

  const onPointerMove = (event) => {
    setAt(placeOf(event));
    setCursor({ x: valueAt(placeOf(event)), reach: valueAt(leastDrag) - valueAt(0) });
  };
  const onPointerDown = (event) => {
    if (event.button !== 0) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    onPointerMove(event);
    setFrom(placeOf(event));
  };
  const onPointerUp = (event) => {
    const to = placeOf(event);
    if (from != null && Math.abs(to - from) >= leastDrag) setZoom([valueAt(Math.min(from, to)), valueAt(Math.max(from, to))]);
    setFrom(null);
  };
  const onPointerLeave = () => {
    setAt(null);
    setFrom(null);
    setCursor(null);
  };
  const style = { left: `${chart.left}px`, top: `${chart.top}px`, width: `${chart.width}px`, height: `${chart.height}px` };
  const marked = { left: `${Math.min(at, from ?? at)}px`, width: `${Math.abs(at - (from ?? at))}px` };
  return el("div.pointer", { style, onPointerMove, onPointerDown, onPointerUp, onPointerLeave, onDblClick: () => setZoom(null) },
    at != null && el("div", { style: marked }));
}

// nearest returns the point that is closest to the cursor, unless the line has ended before it or starts after it.
function nearest(points, { x, reach }) {
  const [low, high] = extent(points.map((point) => point.x));
  if (points.length === 0 || x < low - reach || x > high + reach) return undefined;
  return points.reduce((best, point) => (Math.abs(point.x - x) < Math.abs(best.x - x) ? point : best));
}

function Legend({ lines, hidden, cursor, view, isAlone, isUsage, byTime }) {
  const drawn = lines.filter((line) => line.hasValues);
  const points = drawn.map((line) => (cursor ? nearest(line.points, cursor) : line.last));
  const closest = cursor && nearest(points.filter(Boolean), { ...cursor, reach: Infinity });

  const item = (line, i) => {
    const point = points[i];
    const isHidden = hidden.includes(line.key);
    const value = !cursor && line.diverged ? "NaN" : point ? withSpread(point.y, point.spread) : "–";
    // A mean must not pass for that of all seeds once some have ended or diverged.
    const lacksSeeds = point?.seeds < line.runs.length;
    const asides = cursor && point ? asidesOf(point, closest, byTime) : [lacksSeeds ? ` n=${point.seeds} of ${line.runs.length}` : ""];
    const content = [swatch(line.colour), isAlone ? !cursor && "last " : `${line.label} `, !isHidden && [el("b", value), el("span.dim", asides.join(""))]];
    if (isAlone) return el("span", content);
    const title = isHidden ? "Show it again" : "Hide it";
    return el("button.plain", { key: line.key, title, "aria-pressed": !isHidden, onClick: () => view.toggle("hide", line.key) }, content);
  };
  const place = closest && [!isUsage && `step ${closest.step}`, byTime && duration(Math.max(0, closest.x))].filter(Boolean).join(", ");
  return el("div.legend", drawn.map(item), el("span.dim.place", place));
}

// asidesOf has what a readout adds to a point's value.
function asidesOf(point, closest, byTime) {
  return [
    point.y !== point.value && ` raw ${number(point.value)}`,
    point.seeds && ` n=${point.seeds}`,
    !byTime && point.step !== closest.step && ` at ${point.step}`,
  ].filter(Boolean);
}
