// The filters of the table. Each is a setting in the address.

const noFilters = { name: "", project: "", state: "", target: "", from: "", to: "" };
const menuFilters = ["project", "state", "target"];

function readFilters(view) {
  return Object.fromEntries(Object.keys(noFilters).map((name) => [name, view.get(name)]));
}

function filterRows(rows, filters) {
  const hasWords = matcher(filters.name);
  const isOnDates = (row) => {
    const created = new Date(row.created);
    // A date that is empty is no number, and so bounds nothing.
    return !(created < new Date(`${filters.from}T00:00`) || created > new Date(`${filters.to}T23:59:59.999`));
  };
  return rows
    .filter((row) => menuFilters.every((name) => !filters[name] || row[name] === filters[name]))
    .filter((row) => !filters.name || hasWords(searchTextOf(row)))
    .filter((row) => !(filters.from || filters.to) || isOnDates(row));
}

// searchTextOf has what the words of the filter are looked for in, such as "--lr=0.1".
function searchTextOf(row) {
  const parameters = Object.entries(row.parameters ?? {}).map(([name, value]) => `${name}=${value}`);
  return [row.name, row.id, row.in, row.cause, ...parameters].join(" ");
}

function Filters({ rows, filters, view }) {
  const values = useMemo(() => menuFilters.map((name) => new Set(rows.map((row) => row[name]))), [rows]);
  const menus = menuFilters.map((name, i) => {
    const choices = [...new Set([...values[i], filters[name]])].filter(Boolean).sort(compareNaturally);
    return menu(name, filters[name], [["", `Any ${name}`], ...choices.map((value) => [value, value])], (value) => view.set({ [name]: value }));
  });
  const dates = ["from", "to"].map((name) => {
    const onChange = (event) => view.set({ [name]: event.target.value });
    return el("label", name, el(DateBox, { name, value: filters[name], onChange }));
  });
  return [searchBox("Name, id or parameter", filters.name, (name) => view.set({ name })), menus, el("span.dates", dates)];
}

// DateBox is set only when its value changes, since a date that is half typed has none and would be wiped.
function DateBox({ name, value, onChange }) {
  const box = useRef();
  useLayoutEffect(() => {
    if (box.current.value !== value) box.current.value = value;
  }, [value]);
  return el("input", { ref: box, type: "date", name, onChange });
}
