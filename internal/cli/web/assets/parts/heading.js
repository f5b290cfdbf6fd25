// The top of a run's page: what it is, where it stands, and the button that cancels it.

function Heading({ run, hurry }) {
  const source = useContext(Source);
  const [sweep, trial] = run.id.split(".");
  const state = shownState(run, source);
  const cancel = () => {
    if (!confirm(cancelQuestion(run, trial))) return;
    source.cancel(run.id);
    hurry();
  };
  const mayCancel = source.isLive && !isFinal(run) && state !== "cancelling";

  const facts = [
    el("code", run.id),
    trial && ["a trial of the sweep ", runLink(sweep, run.name)],
    run.in && ["in the hold ", runLink(run.in, run.in)],
    run.plan.hold && source.isLive && el("a", { href: `#?name=${run.id}` }, "the runs in this hold"),
    `on ${run.target}`,
    when(run.created),
    run.started && `${isFinal(run) ? "took" : "running for"} ${took(run)}`,
    run.attempt > 1 && `attempt ${run.attempt}`,
    !source.isLive && !isFinal(run) && `as of ${when(run.as_of)}`,
  ];
  const isStalled = run.stall && !isFinal(run);
  return [
    el("header",
      el("h1", trial ? [runLink(sweep, run.name), el("span.dim", " / "), `trial ${trial}`] : run.name),
      badge(state),
      (run.sweep || run.plan.hold) && el("span.tag", run.sweep ? "sweep" : "hold"),
      el("span.spacer"),
      mayCancel && el("button.danger", { onClick: cancel }, trial ? "Cancel this trial" : "Cancel")),
    el("p.facts", facts.filter(Boolean).map((fact) => el("span", fact))),
    run.message && !isStalled && el("p", prose(run.message)),
    run.made_from?.map(madeFrom),
  ];
}

function cancelQuestion(run, trial) {
  if (trial) return `Cancel only trial ${trial}? The rest of the sweep ${run.name} goes on.`;
  if (run.sweep) return `Cancel the whole sweep ${run.name}, with all of its unfinished trials? Their files are kept.`;
  if (run.plan.hold) return `End the hold ${run.name}, and cancel the runs in it? Their files are kept.`;
  return `Cancel ${run.name}? Its files are kept.`;
}

function madeFrom({ id, name, target, from, inputs, awaited }) {
  const asInputs = Object.entries(inputs ?? {}).map(([input, path]) => `${path || "."} as the input ${input}`);
  const taken = [from && "copies of its files", ...asInputs].filter(Boolean).join(", ") || "only its success";
  return el("p.dim", awaited ? "Waits for " : "Made from ", runLink(id, name), " ", el("code", id), target && ` on ${target}`, `: ${taken}`);
}
