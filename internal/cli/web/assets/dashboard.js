// listPage returns a page whose show takes the summaries of all runs.
function listPage() {
  const chosen = new Set();
  const shownAtMost = 300;
  let runs = [];
  const filter = (tag, properties) => el(tag, { ...properties, oninput: () => draw() });
  const search = filter("input", { type: "search", placeholder: "Filter by name or id", ariaLabel: "Filter" });
  const menus = { state: filter("select", { ariaLabel: "State" }), target: filter("select", { ariaLabel: "Target" }) };
  const compare = el("button", { disabled: true, onclick: () => (location.hash = [...chosen].sort().join(",")) }, "Compare");
  const choose = (run) => el("input", {
    type: "checkbox", checked: chosen.has(run.id), ariaLabel: `Compare ${run.name}`,
    oninput: (event) => {
      if (event.target.checked) chosen.add(run.id);
      else chosen.delete(run.id);
      compare.disabled = chosen.size < 2;
    },
  });
  const row = (run) => [choose(run), el("a", { href: `#${run.id}` }, run.name), badge(run.state), run.target, when(run.created), run.took, el("code.dim", run.id), el("span.dim", run.message)];
  const list = slot("", (shown) => (shown.length === 0 ? el("p.dim", prose("No runs. `sortie run` starts one.")) : [
    el("div.card", table(["", "Run", "State", "Target", "Created", "Took", "Id", ""], shown.slice(0, shownAtMost).map(row))),
    shown.length > shownAtMost && el("p.dim", "There are older ones; filter to find them."),
  ]));
  const draw = () => {
    const matches = (run) => `${run.name} ${run.id}`.toLowerCase().includes(search.value.toLowerCase()) && Object.entries(menus).every(([key, menu]) => !menu.value || run[key] === menu.value);
    list.show(runs.filter(matches).slice(0, shownAtMost + 1).map((run) => ({ ...run, took: duration(run.started, run.ended) })));
  };
  const page = el("main", el("header", el("h1", "Runs"), el("span.spacer"), search, Object.values(menus), compare), list);
  page.show = (all) => {
    [runs, document.title] = [all, "sortie"];
    for (const [key, menu] of Object.entries(menus)) {
      if (menu.length === 0) menu.append(el("option", { value: "" }, `Any ${key}`));
      for (const value of new Set(runs.map((run) => run[key]))) {
        if (![...menu.options].some((option) => option.value === value)) menu.append(el("option", { value }, value));
      }
    }
    draw();
  };
  return page;
}

// dashboard shows the list, or the runs that follow # in the address, and asks again for as long as anything can change.
function dashboard() {
  const alarm = slot("", (problems) => problems.map((problem) => el("p.note", prose([problem.message, problem.fix].filter(Boolean).join("; ")))));
  const ask = async (method, path) => {
    const lost = { problems: [{ message: "sortie does not answer", fix: "run `sortie ui` again, and open the address that it prints" }] };
    const answer = await fetch(`${path}&${location.search.slice(1)}`, { method }).then((response) => response.json()).catch(() => lost);
    alarm.show(answer.problems);
    return answer.problems ? null : answer.result ?? [];
  };
  const list = listPage();
  let page = list;
  let visit = 0;
  document.body.append(el("div.alarm", alarm), page);

  const open = async () => {
    const [own, runs] = [++visit, location.hash.slice(1)];
    const next = runs ? reportPage({ cancel: (id) => ask("POST", `/cancel?run=${id}`) }) : list;
    page.replaceWith(next);
    page = next;
    for (let isFirst = true, isOver = false; own === visit && !isOver; isFirst = false) {
      const began = Date.now();
      const result = document.hidden && !isFirst ? null : await ask("GET", runs ? `/reports?runs=${encodeURIComponent(runs)}` : "/runs?");
      if (result && own === visit) next.show(result);
      isOver = runs && result?.every(isFinal);
      // A far or busy target is asked less often.
      await new Promise((resolve) => setTimeout(resolve, Math.min(15000, Math.max(1000, 10 * (Date.now() - began)))));
    }
  };
  addEventListener("hashchange", open);
  open();
}

{
  const reports = JSON.parse(document.getElementById("data").textContent);
  document.body.append(el("nav", el(reports ? "span.brand" : "a.brand", reports ? {} : { href: "#" }, "sortie"), el("span.spacer"), themeButton()));
  if (reports) document.body.appendChild(reportPage()).show(reports);
  else dashboard();
}
