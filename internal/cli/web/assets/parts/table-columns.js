// The columns of the table. Each has an id for the address, a title, a row's value to sort by, and what its cell shows.

const nameColumn = { id: "name", title: "Run", value: (row) => row.name };

const stateColumn = { id: "state", title: "State", value: (row) => row.state, show: (row) => el(RowState, { row }) };

const factColumns = [
  { id: "created", title: "Created", kind: "dim", value: (row) => Date.parse(row.created), show: (row) => when(row.created) },
  { id: "took", title: "Took", kind: "dim", value: (row) => row.started && secondsBetween(row.started, row.ended), show: took },
  { id: "target", title: "Target", kind: "dim", value: (row) => row.target, show: (row) => row.target },
  { id: "project", title: "Project", kind: "dim", value: (row) => row.project, show: (row) => row.project },
  { id: "id", title: "Id", kind: "dim", value: (row) => row.id, show: (row) => el("code", row.id) },
];

// Until the user picks columns, the table has this many parameters and metrics: those that most runs have.
const usualParameters = 6;
const usualMetrics = 4;

// own returns an entry of an object whose keys are the user's, such as "constructor".
function own(object, key) {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

function numberOrText(text) {
  const value = text?.trim() ? Number(text) : Number.NaN;
  return Number.isNaN(value) ? text : value;
}

function parameterColumn(name) {
  const text = (row) => own(row.parameters, name);
  const value = (row) => numberOrText(text(row));
  return { id: `parameter:${name}`, title: name, kind: "parameter", value, show: (row) => el("code", { title: text(row) }, text(row)) };
}

function metricColumn(name) {
  const value = (row) => own(row.metrics, name);
  return { id: `metric:${name}`, title: name, kind: "metric", value, show: (row) => (value(row) === null ? "NaN" : number(value(row))) };
}

function columnOf(id) {
  const [, kind, name] = id.match(/^(parameter|metric):(.*)$/s) ?? [];
  if (kind) return kind === "metric" ? metricColumn(name) : parameterColumn(name);
  return [nameColumn, stateColumn, ...factColumns].find((column) => column.id === id);
}

// tally returns the keys of some objects, the most common first, each with whether its value differs among them.
function tally(objects) {
  const keys = new Map();
  for (const object of objects) {
    for (const name in object) {
      if (!keys.has(name)) keys.set(name, { name, uses: 0, first: object[name], varies: false });
      const key = keys.get(name);
      key.uses++;
      key.varies ||= object[name] !== key.first;
    }
  }
  const all = [...keys.values()].map((key) => ({ ...key, differs: key.varies || key.uses < objects.length }));
  return all.sort((a, b) => b.uses - a.uses || compareNaturally(a.name, b.name));
}

// offeredColumns returns the ids of all the columns that some rows can have, and of those that they have at first.
function offeredColumns(rows) {
  const parameters = tally(rows.map((row) => row.parameters).filter(Boolean));
  const metrics = tally(rows.map((row) => row.metrics).filter(Boolean));
  const ids = (kind, keys) => keys.map((key) => `${kind}:${key.name}`);
  // One that has several values says more than one that some runs merely lack.
  const differing = parameters.filter((key) => key.differs).sort((a, b) => b.varies - a.varies);
  const places = ["target", "project"].filter((name) => rows.some((row) => row[name] !== rows[0][name]));
  return {
    all: [...ids("parameter", parameters), ...ids("metric", metrics), ...factColumns.map((column) => column.id)],
    usual: [...ids("parameter", differing.slice(0, usualParameters)), ...ids("metric", metrics.slice(0, usualMetrics)), "created", "took", ...places, "id"],
  };
}

// chosenColumns returns the columns after the name: the usual ones, as the user has added to them and taken from them.
function chosenColumns(offered, view) {
  const chosen = new Set([...offered.usual, ...view.list("show")]).difference(new Set(view.list("hide")));
  return [stateColumn, ...offered.all.filter((id) => chosen.has(id)).map(columnOf)];
}

function ColumnPicker({ offered, columns, view }) {
  const [isOpen, setIsOpen] = useState(false);
  const [filter, setFilter] = useState("");
  const choose = (id, isShown) => {
    const others = (name) => view.list(name).filter((other) => other !== id);
    view.set({ show: [...others("show"), isShown && id], hide: [...others("hide"), !isShown && id] });
  };
  const choice = (column) => {
    const isShown = columns.some((other) => other.id === column.id);
    return el("div", { key: column.id }, checkbox(column.title, isShown, (checked) => choose(column.id, checked)));
  };
  const group = (title, kind) => {
    const choices = offered.all.map(columnOf).filter((column) => column.kind === kind && matcher(filter)(column.title));
    return choices.length > 0 && el("div", el("h3", title), choices.map(choice));
  };
  const dialog = () => el(Dialog, { onClose: () => setIsOpen(false) },
    el("h2", "Columns"),
    searchBox("Find a column", filter, setFilter),
    el("div.picker", group("Parameters", "parameter"), group("Metrics", "metric"), group("The run", "dim")));
  return [el("button", { onClick: () => setIsOpen(true) }, "Columns"), isOpen && dialog()];
}

// sortRows sorts by a column's id, downwards if that has a minus before it. Rows without a value come last either way.
function sortRows(rows, order) {
  const sign = order.startsWith("-") ? -1 : 1;
  const column = columnOf(order.replace(/^-/, "")) ?? nameColumn;
  const entries = rows.map((row) => ({ row, value: column.value(row) }));

  // Texts are compared once each, since that is slow, and come after the numbers.
  const texts = [...new Set(entries.map((entry) => entry.value).filter((value) => typeof value === "string"))];
  const ranks = new Map(texts.sort(compareNaturally).map((text, rank) => [text, rank]));
  for (const entry of entries) {
    entry.tier = entry.value == null ? 2 : Number(ranks.has(entry.value));
    entry.value = ranks.get(entry.value) ?? entry.value ?? 0;
  }
  entries.sort((a, b) => a.tier - b.tier || sign * (a.value - b.value) || (a.row.id < b.row.id ? 1 : -1));
  return entries.map((entry) => entry.row);
}
