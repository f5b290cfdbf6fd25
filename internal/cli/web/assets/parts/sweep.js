// The parts of a sweep's page: its settings, its parameters against its result, and its trials.

function Sweep({ run }) {
  const { sweep } = run;
  const trials = run.trials ?? [];
  const ranked = trials.filter((trial) => trial.value != null && ["succeeded", "stopped"].includes(trial.state));
  // Seeds are no contest: they get no plot, and all those of the best setting are marked.
  const params = run.groups ? settingParameters(run) : sweep.params;
  const best = run.groups?.[0]?.trials ?? [ranked[0]?.trial];
  const scatter = (param) => el(Scatter, { key: param.name, param, trials: ranked, best, metric: sweep.metric });
  return [
    run.groups?.length > 0 && sweep.metric && section("Settings, by their mean over seeds", settingsTable(run)),
    ranked.length > 0 && params.length > 0 && section("Parameters against the result", el("div.grid", params.map(scatter))),
    trials.length > 0 && section("Trials", trialsTable(sweep, trials)),
  ];
}

// settingParameters returns those of a sweep over seeds that tell its settings apart.
function settingParameters({ sweep, groups }) {
  return sweep.params.filter((param) => groups.some((group) => own(group.params, param.name) != null));
}

function settingsTable(run) {
  const { id, sweep, groups } = run;
  const names = settingParameters(run).map((param) => param.name);
  const row = (group) => {
    // A mean must not pass for that of all seeds if some have failed.
    const share = group.count < group.trials.length && `${group.count} of `;
    const seeds = runLink(group.trials.map((trial) => `${id}.${trial}`).join(","), share, count(group.trials.length, "seed"));
    const values = names.map((name) => String(own(group.params, name) ?? ""));
    return keyed(values.join(), [...values, el("b", withSpread(group.mean, group.std)), seeds]);
  };
  return el("div.card.tall", table([...names, sweep.metric, ""], groups.map(row)));
}

function trialsTable(sweep, trials) {
  const names = sweep.params.map((param) => param.name);
  const row = (trial) => keyed(trial.id, [
    runLink(trial.id, `trial ${trial.trial}`),
    badge(trial.state),
    el("b", number(trial.value)),
    ...names.map((name) => String(own(trial.params, name) ?? "")),
    el("span.dim", trial.message),
  ]);
  return el("div.card.tall", table(["", "State", sweep.metric ?? "", ...names, ""], trials.map(row)));
}

// Scatter draws each trial's result against one parameter. best has the numbers of the trials to mark.
function Scatter({ param, trials, best, metric }) {
  const { isLive } = useContext(Source);
  const holder = useRef();
  const box = useSize(holder);
  const [pointed, setPointed] = useState(null);

  const names = param.values;
  const given = (trial) => own(trial.params, param.name);
  const xOf = (trial) => (names ? names.findIndex((name) => name === given(trial) || Number(name) === given(trial)) : Number(given(trial)));
  const placed = trials.filter((trial) => given(trial) != null);
  const [low, high] = extent(placed.map((trial) => trial.value));
  const x = names ? namedAxis(names) : numberAxis(extent(placed.map(xOf)), { isLog: param.log, margin: 0.05 });
  const y = numberAxis([low, high], { isLog: low > 0 && high / low > 100, margin: 0.06 });
  const chart = layOut(box, x, y);

  const describe = (trial) => `trial ${trial.trial}: ${param.name}=${given(trial)}, ${metric} ${number(trial.value)}`;
  const dot = (trial) => {
    const isBest = best.includes(trial.trial);
    const circle = el("circle.dot", { cx: chart.x(xOf(trial)), cy: chart.y(trial.value), r: isBest ? 6 : 4.5, fill: colourOf(isBest ? 1 : 0) });
    const point = () => setPointed(trial.id);
    const properties = { key: trial.id, href: isLive ? `#${trial.id}` : undefined, "aria-label": describe(trial), onPointerEnter: point, onFocus: point };
    return el("a", properties, circle);
  };
  const shown = placed.find((trial) => trial.id === pointed);
  return el("figure.card",
    el("figcaption", `${metric} against ${param.name}`),
    el("div.plot", { ref: holder, onPointerLeave: () => setPointed(null) }, box.width > 0 && drawChart(chart, placed.toReversed().map(dot))),
    el("div.legend", shown ? describe(shown) : el("span.dim", swatch(colourOf(1)), best.length > 1 ? "the best setting" : `the best, trial ${best[0]}`)));
}
