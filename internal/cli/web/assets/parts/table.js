// The table of experiments.

// Drawing the rows takes most of the time of a sort, so at first there are only enough to fill a screen.
const rowsAtATime = 50;

function TablePage({ view }) {
  const source = useContext(Source);
  // The server answers from memory, and itself decides when a target is asked.
  const [answer] = usePolling(() => source.table(), (last) => (last?.unread > 0 ? 400 : 1000));
  const all = answer ?? source.lastTable;
  useTitle("sortie");
  return el("main.wide", all ? el(Experiments, { ...all, view }) : el("p.dim.waiting", "Loading…"));
}

function Experiments({ rows, unread, warnings, view }) {
  const [limit, setLimit] = useState(rowsAtATime);
  // The ticks go when the page is left, so each comparison starts afresh.
  const [ticks, setTicks] = useState([]);
  const ticked = useMemo(() => ticks.filter((id) => rows.some((row) => row.id === id)), [ticks, rows]);

  const filters = readFilters(view);
  const matching = useMemo(() => filterRows(rows, filters), [rows, JSON.stringify(filters)]);
  const offered = useMemo(() => offeredColumns(matching), [matching]);
  const columns = chosenColumns(offered, view);
  const order = view.get("sort") || "-created";
  const sorted = useMemo(() => sortRows(matching, order), [matching, order]);

  const compare = () => {
    location.hash = ticked.toSorted().join(",");
  };
  const header = el("header",
    el("h1", "Runs"),
    el("span.dim", matching.length < rows.length ? `${matching.length.toLocaleString("en")} of ${count(rows.length, "run")}` : count(rows.length, "run")),
    unread > 0 && el("span.dim", `reading ${count(unread, "run")}…`),
    el("span.spacer"),
    ticked.length > 0 && el("button", { onClick: () => setTicks([]) }, "Untick all"),
    el("button.primary", { disabled: ticked.length < 2, onClick: compare }, ticked.length > 0 ? `Compare ${ticked.length}` : "Compare"));
  if (rows.length === 0) return [header, warnings.map(problemNote), el("p.dim", prose("No runs. `sortie run` starts one."))];

  const tick = (id) => setTicks(toggled(ticked, id));
  const body = sorted.slice(0, limit).map((row) => el(TableRow, { key: row.id, row, columns, isTicked: ticked.includes(row.id), tick }));
  const headings = [nameColumn, ...columns].map((column) => columnHeading(column, order, view));
  const more = el("button", { onClick: () => setLimit(limit + 9 * rowsAtATime) }, "Show more");
  const clear = el("button", { onClick: () => view.set(noFilters) }, "Clear the filters");
  return [
    header,
    el("div.controls", el(Filters, { rows, filters, view }), el(ColumnPicker, { offered, columns, view })),
    el("div", warnings.map(problemNote)),
    matching.length === 0
      ? el("p.dim", "No run matches these filters. ", clear)
      : el("div.card.experiments", el("div.scroll", el("table", el("thead", el("tr", headings)), el("tbody", body)))),
    sorted.length > limit && el("p.dim", `The first ${limit} are shown. `, more),
  ];
}

function columnHeading(column, order, view) {
  const direction = { [column.id]: "ascending", [`-${column.id}`]: "descending" }[order];
  const onClick = () => view.set({ sort: direction === "ascending" ? `-${column.id}` : column.id });
  const button = el("button.plain", { onClick, title: column.title }, column.title);
  return el("th", { key: column.id, class: column.kind, "aria-sort": direction }, button);
}

function TableRow({ row, columns, isTicked, tick }) {
  const box = el("input", { type: "checkbox", checked: isTicked, onChange: () => tick(row.id), "aria-label": `Compare ${row.name}` });
  const kind = (row.sweep && "sweep") || (row.hold && "hold") || (row.in && "in a hold");
  const name = el("td", box, el("a", { href: `#${row.id}`, title: `${row.name} ${row.id}` }, row.name), kind && el("span.tag", kind));
  return el("tr", name, columns.map((column) => el("td", { key: column.id, class: column.kind }, column.show(row))));
}

// RowState shows a run's state, with its cause if it has failed, or what holds it up.
function RowState({ row }) {
  const source = useContext(Source);
  const isHeldUp = row.stalled || ["queued", "preparing"].includes(row.state);
  const remark = row.cause || ((isHeldUp || ["failed", "lost"].includes(row.state)) && row.message);
  const title = row.explanation || row.message;
  return [badge(shownState(row, source)), remark && el("span.remark", { class: row.stalled && "stalled", title }, remark)];
}

function shownState(run, source) {
  return source.cancelled.has(run.id) && !isFinal(run) ? "cancelling" : run.state;
}
