// Axes. Each has share, which says how far along it a value lies, from 0 to 1, and ticks, which returns
// about as many as it is asked for, each with its value and label. They work for every finite number.

function extent(values) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return low <= high ? [low, high] : [1, 1];
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function finite(value) {
  return clamp(value, -Number.MAX_VALUE, Number.MAX_VALUE);
}

// widen adds a share of a range to each of its ends, and gives a width to one that has next to none.
function widen([low, high], margin) {
  const magnitude = Math.max(Math.abs(low), Math.abs(high));
  const halfWidth = high / 2 - low / 2; // The whole width may be past the largest number.
  const isFlat = halfWidth <= Math.max(magnitude * 1e-14, 1e-300);
  const added = isFlat ? (magnitude > 1e-300 ? magnitude / 10 : 1) : halfWidth * (2 * margin);
  return [finite(low - added), finite(high + added)];
}

// numberAxis covers a range. With isWhole its ticks are whole numbers, and with isTime the values are seconds.
function numberAxis(range, { isLog, isWhole, isTime, margin = 0 }) {
  const [low, high] = widen(isLog ? range.map(Math.log10) : range, margin);
  const linearShare = (value) => (value / 2 - low / 2) / (high / 2 - low / 2);
  if (isLog) {
    return { share: (value) => linearShare(Math.log10(value)), ticks: (wanted) => logTicks(low, high, wanted) };
  }
  return {
    share: linearShare,
    valueAt: (share) => low * (1 - share) + high * share,
    ticks: (wanted) => (isTime ? timeTicks(low, high, wanted) : linearTicks(low, high, wanted, isWhole ? 1 : 0)),
  };
}

function namedAxis(names) {
  return {
    share: (index) => (index + 0.5) / names.length,
    ticks: (wanted) => {
      const every = Math.ceil(names.length / (1.5 * wanted));
      const width = Math.max(6, Math.floor((12 * wanted * every) / names.length));
      const shorten = (name) => (name.length > width ? `…${name.slice(1 - width)}` : name);
      return names.map((name, value) => ({ value, label: shorten(name) })).filter(({ value }) => value % every === 0);
    },
  };
}

function linearTicks(low, high, wanted, leastStep = 0) {
  const rough = (high / 2 - low / 2) * (2 / Math.max(2, wanted));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(leastStep, finite(power * [1, 2, 5, 10].find((factor) => 1.4 * factor >= rough / power)));
  const digits = Math.ceil(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / step)) + 1;
  const first = Math.ceil(low / step);
  const values = Array.from({ length: 3 * wanted }, (_, i) => (first + i) * step + 0).filter((value) => value <= high);
  return values.map((value) => ({ value, label: tickLabel(value, clamp(digits, 1, 16)) }));
}

function tickLabel(value, digits) {
  const magnitude = Math.abs(value);
  if (magnitude < 1e4 || magnitude >= 1e13) return number(value, digits);
  if (digits > 5) return value.toLocaleString("en", { maximumSignificantDigits: digits });
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: digits });
}

// logTicks takes the logarithms of the axis's ends.
function logTicks(low, high, wanted) {
  if (high - low < 1) return linearTicks(10 ** low, finite(10 ** high), wanted);
  const every = Math.ceil((high - low) / (wanted + 1));
  const factors = (high - low) * 2 <= wanted ? [1, 2, 5] : [1];
  const ticks = [];
  for (let power = Math.floor(low / every) * every; power <= high; power += every) {
    for (const factor of factors) {
      const value = Number(`${factor}e${power}`);
      if (Math.log10(value) >= low && Math.log10(value) <= high) ticks.push({ value, label: tickLabel(value, 1) });
    }
  }
  return ticks;
}

function timeTicks(low, high, wanted) {
  const [unit, seconds] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, length]) => high >= 3 * length) ?? ["s", 1];
  return linearTicks(low / seconds, high / seconds, wanted).map(({ value, label }) => ({ value: value * seconds, label: label + unit }));
}
