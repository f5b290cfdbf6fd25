// A SavedSource answers as a LiveSource does, from what a report holds.
class SavedSource {
  isLive = false;
  cancelled = new Set();

  #saved;

  constructor(saved) {
    this.#saved = saved;
    // Offsets in a log are those in the text that has been saved of it.
    for (const log of this.#logs()) log.size = log.text?.length ?? 0;
  }

  #logs({ attempt, process } = {}) {
    const all = this.#saved.page.runs[0].logs ?? [];
    return all.filter((log) => (attempt ?? log.attempt) === log.attempt && (process ?? log.process) === log.process);
  }

  async page() {
    return this.#saved.page;
  }

  async curves(lines) {
    return lines.map(({ runs, metric, usage, smoothing }) => {
      const curves = new Map(Object.entries(this.#saved[usage ? "usage" : "curves"][runs.join(",")] ?? {}));
      const curve = curves.get(metric) ?? {};
      return smoothing > 0 && curve.values ? { ...curve, smoothed: smooth(curve, smoothing) } : curve;
    });
  }

  async files() {
    return this.#saved.files;
  }

  async log(query) {
    const { text = "" } = this.#logs(query)[0];
    const start = query.after ?? 0;
    const end = query.before ?? text.length;
    return { start, end, reach: end, text: text.slice(start, end), rest: "" };
  }

  async search(query) {
    const wanted = query.text.toLowerCase();
    const first = [];
    for (const { attempt, process, text = "" } of this.#logs(query)) {
      let offset = 0;
      for (const line of text.split("\n")) {
        if (line.toLowerCase().includes(wanted)) first.push({ attempt, process, offset, text: line });
        offset += line.length + 1;
      }
    }
    return { first, last: [], count: first.length };
  }
}

// smooth is the server's moving average. The points of a thinned curve are its extremes, so there it
// averages the means of the stretches, each of which counts for as many values as it had.
function smooth({ values, means, counts }, weight) {
  let average = 0;
  let share = 0;
  return (means ?? values).map((value, i) => {
    const kept = weight ** (counts?.[i] ?? 1);
    share = share * kept + 1 - kept;
    const part = (1 - kept) / share;
    average = average * (1 - part) + value * part;
    return average;
  });
}
