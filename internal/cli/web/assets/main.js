// The frame of every page, and where it all starts.

function ThemeButton() {
  const toggle = () => {
    const style = document.documentElement.style;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    localStorage.setItem("theme", style.colorScheme);
  };
  return el("button.quiet", { onClick: toggle, title: "Light or dark", "aria-label": "Light or dark" }, "◐");
}

function restoreTheme() {
  try {
    document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
  } catch {
    // A browser may deny storage to a file. The system's theme then applies.
  }
}

function frame(source, brand, ...content) {
  const nav = el("nav", brand, el("span.spacer"), el(ThemeButton));
  return el(Source.Provider, { value: source }, nav, ...content);
}

function Dashboard() {
  const { runs, view } = useAddress();
  // problems has those of the last call of each kind.
  const [problems, setProblems] = useState({});
  const source = useMemo(() => {
    const report = (kind, found) => setProblems((all) => (found || all[kind] ? { ...all, [kind]: found } : all));
    return new LiveSource(report);
  }, []);
  useLayoutEffect(() => {
    source.leavePage();
    setProblems({});
    scrollTo(0, 0);
  }, [runs]);

  // The way home leads to the table as it was left.
  const home = useRef("#");
  if (!runs) home.current = location.hash || "#";

  const distinct = new Map(Object.values(problems).flatMap((found) => found ?? []).map((problem) => [problem.message, problem]));
  const alarm = el("div.alarm", { role: "alert" }, [...distinct.values()].map(problemNote));
  const page = runs ? el(RunsPage, { key: runs, refs: runs.split(","), view }) : el(TablePage, { view });
  return frame(source, el("a.brand", { href: home.current }, "sortie"), alarm, page);
}

function Report({ saved }) {
  const { view } = useAddress();
  const source = useMemo(() => new SavedSource(saved), []);
  return frame(source, el("span.brand", "sortie"), el(RunsPage, { refs: [], view }));
}

function start() {
  restoreTheme();
  const saved = JSON.parse(document.getElementById("data").textContent);
  const root = document.body.appendChild(document.createElement("div"));
  preact.render(saved ? el(Report, { saved }) : el(Dashboard), root);
}

start();
