// The points of one plot. They are asked for only while it is in view, and again in full detail for a zoom.

const pointsOfCard = 1000;
const pointsOfLargePlot = 4000;

// usePlotData returns each line with its points, or null before the first answer. zoom is a range of x, or null.
function usePlotData({ metric, isUsage, lines, smoothing, byTime, revision, isLarge }, zoom, isWanted) {
  const source = useContext(Source);
  const ask = async (queries) => {
    const curves = await source.curves(queries);
    return curves && new Map(queries.map((query, i) => [query.runs.join(","), curves[i]]));
  };
  const points = isLarge ? pointsOfLargePlot : pointsOfCard;
  const queries = lines.map((line) => ({ runs: line.runs, metric, usage: isUsage, points, smoothing }));
  const [whole] = useAnswer(ask, isWanted ? queries : null, revision);

  // Time counts from each line's first value.
  const pointsIn = (curves, line) => {
    const origin = whole?.get(line.key)?.times?.find((time) => time > 0);
    return pointsOf(curves?.get(line.key) ?? {}, byTime, origin, isUsage && isMemory(metric) ? 2 ** 30 : 1);
  };
  const shape = JSON.stringify([lines, byTime]);
  const wholePoints = useMemo(() => lines.map((line) => pointsIn(whole, line)), [whole, shape]);

  const needsDetail = zoom && whole && isWanted && !isUsage && source.isLive;
  const detailQueries = needsDetail ? queries.map((query, i) => ({ ...query, steps: stepsAround(wholePoints[i], zoom) })) : null;
  const askDetail = async (question) => ({ zoom: question.zoom, curves: await ask(question.queries) });
  const [detail] = useAnswer(askDetail, detailQueries && { zoom, queries: detailQueries }, revision);

  return useMemo(() => {
    if (!whole) return null;
    const hasDetail = zoom && detail?.curves && detail.zoom[0] <= zoom[0] && detail.zoom[1] >= zoom[1];
    return lines.map((line, i) => ({
      ...line,
      points: hasDetail ? pointsIn(detail.curves, line) : wholePoints[i],
      last: wholePoints[i].at(-1),
      hasValues: whole.get(line.key)?.values?.length > 0,
      diverged: whole.get(line.key)?.diverged,
    }));
  }, [wholePoints, detail, zoom]);
}

function isMemory(usageName) {
  return usageName.endsWith("memory");
}

// pointsOf turns a curve into points. Each has x, its value, and y, which is the smoothed value if there is one.
function pointsOf(curve, byTime, origin, unit) {
  const points = (curve.values ?? []).map((value, i) => ({
    x: byTime ? ((curve.times?.[i] || Number.NaN) - origin) / 1000 : curve.steps[i],
    y: (curve.smoothed?.[i] ?? value) / unit,
    value: value / unit,
    step: curve.steps?.[i],
    spread: curve.seeds?.[i] > 1 ? curve.spreads[i] : null,
    seeds: curve.seeds?.[i],
  }));
  return points.filter((point) => !Number.isNaN(point.x));
}

// around returns the points in a range of x, and the one on each side, so that the line reaches the frame.
function around(points, [low, high]) {
  const first = points.findIndex((point) => point.x >= low);
  const last = points.findLastIndex((point) => point.x <= high);
  return first < 0 || last < 0 ? [] : points.slice(Math.max(0, first - 1), last + 2);
}

function stepsAround(points, zoom) {
  const near = around(points, zoom);
  return near.length > 0 ? { from: near[0].step, to: near.at(-1).step } : { from: 0, to: -1 };
}
