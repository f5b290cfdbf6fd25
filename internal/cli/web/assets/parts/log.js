// A run's logs: the choice of a process and an attempt, and the search.

function Logs({ run, address }) {
  const { isLive } = useContext(Source);
  const { logs } = run;
  // The place has the log that the user has chosen, and the offset at which to open it, if not at its end.
  const [place, setPlace] = useState({});
  const [text, setText] = useState("");
  const [searchesAll, setSearchesAll] = useState(true);

  const attempt = place.attempt ?? logs.at(-1).attempt;
  const ofAttempt = logs.filter((log) => log.attempt === attempt);
  const process = place.process ?? (run.cause && `${run.cause.role}/${run.cause.index}`);
  const log = ofAttempt.find((other) => other.process === process) ?? ofAttempt[0];
  const goTo = (changes) => setPlace({ attempt: place.attempt, process: place.process, visit: (place.visit ?? 0) + 1, ...changes });
  const open = (match) => {
    goTo({ attempt: match.attempt, process: match.process, offset: match.offset, isMatch: true });
    setText("");
  };

  const attempts = [...new Set(logs.map((other) => other.attempt))].map((n) => [n, n === 0 ? "Before the queue" : `Attempt ${n}`]);
  const processes = ofAttempt.map((other) => [other.process, other.process]);
  const saveAt = `${address}&attempt=${attempt}&process=${encodeURIComponent(log.process)}&save`;
  const header = el("header",
    el("h2", isLive ? "Log" : "End of the log"),
    attempts.length > 1 && menu("Attempt", attempt, attempts, (n) => goTo({ attempt: Number(n) })),
    logs.some((other) => other.process !== log.process) && menu("Process", log.process, processes, (name) => goTo({ process: name })),
    el("button", { onClick: () => goTo({ offset: 0 }) }, "Start"),
    el("button", { onClick: () => goTo({}) }, "End"),
    address && el("a", { href: saveAt, download: "" }, `Save ${size(log.size)}`),
    el("span.spacer"),
    text && logs.length > 1 && checkbox("in every process and attempt", searchesAll, setSearchesAll),
    searchBox("Search the log", text, setText));

  const one = { attempt, process: log.process };
  return el("section", header, text
    ? el(Matches, { query: { run: run.id, text, ...(searchesAll ? {} : one) }, isLabelled: logs.length > 1, open })
    : el(LogText, { key: `${attempt} ${log.process} ${place.visit}`, query: { run: run.id, ...one }, size: log.size, place }));
}

// A search reads whole logs, so it waits this many milliseconds for the typing to end.
const typingPause = 250;

function Matches({ query, isLabelled, open }) {
  const source = useContext(Source);
  const [settled, setSettled] = useState(null);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(query), typingPause);
    return () => clearTimeout(timer);
  }, [JSON.stringify(query)]);
  const [matches, isCurrent] = useAnswer((asked) => source.search(asked), settled);
  if (!matches || !isCurrent || JSON.stringify(settled) !== JSON.stringify(query)) return el("div.card.log", el("p.dim", "Searching…"));

  const row = (match) => {
    const where = [isLabelled && `attempt ${match.attempt} ${match.process}`, match.line].filter(Boolean).join(":");
    return el("div.match", el("button.plain", { onClick: () => open(match), title: "Show it in the log" }, where || "show"), " ", marked(match.text, query.text));
  };
  const between = matches.count - matches.first.length - matches.last.length;
  return el("div.card.log",
    el("p.dim", matches.count === 0 ? "No line has this text." : `Found in ${count(matches.count, "line")}.`),
    matches.first.map(row),
    between > 0 && el("p.dim", `${count(between, "line")} between these are not shown.`),
    matches.last.map(row));
}

function marked(line, wanted) {
  const at = line.toLowerCase().indexOf(wanted.toLowerCase());
  return at < 0 ? line : [line.slice(0, at), el("mark", line.slice(at, at + wanted.length)), line.slice(at + wanted.length)];
}
