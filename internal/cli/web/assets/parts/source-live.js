// A LiveSource asks sortie's server. A call that fails returns null, and its problems go to the page's alarm.
class LiveSource {
  isLive = true;
  // cancelled has the ids of the runs that have been told to stop from here.
  cancelled = new Set();

  #report;
  #visit = 0;
  #version = 0;
  #rows = new Map();
  #table = null;

  constructor(report) {
    this.#report = report;
  }

  // leavePage keeps the problems of calls that are still under way from showing on the next page.
  leavePage() {
    this.#visit++;
  }

  async #call(name, request, kind = name) {
    const lost = { message: "sortie does not answer", fix: "run `sortie ui` again, and open the address that it prints" };
    const sent = fetch(`/${name}${location.search}`, { method: "POST", body: JSON.stringify(request) });
    await null; // A new page makes its first calls just before the old one is left.
    const visit = this.#visit;
    const answer = await sent.then((response) => response.json()).catch(() => ({ problems: [lost] }));
    if (visit === this.#visit) this.#report(kind, answer.problems);
    return answer;
  }

  async #result(name, request, kind) {
    const answer = await this.#call(name, request, kind);
    return answer.problems ? null : answer.result;
  }

  // lastTable is what table has last returned, or null.
  get lastTable() {
    return this.#table;
  }

  // table returns all rows. They are the same list for as long as none has changed.
  async table() {
    const changes = await this.#result("table", { since: this.#version });
    if (!changes || changes.version < this.#version) return null;
    for (const row of changes.rows) this.#rows.set(row.id, row);
    for (const id of changes.removed) this.#rows.delete(id);
    const rows = changes.version === this.#version ? this.#table.rows : [...this.#rows.values()];
    this.#version = changes.version;
    this.#table = { rows, unread: changes.unread, warnings: changes.warnings ?? [] };
    return this.#table;
  }

  // page returns the runs that could be read, even if others could not.
  async page(runs) {
    const { result, problems } = await this.#call("page", { runs });
    return result?.runs ? { ...result, isWhole: !problems } : null;
  }

  curves(lines) {
    return this.#result("curves", lines, `curves ${lines[0].metric}`);
  }

  files(run) {
    return this.#result("files", { run });
  }

  log(query) {
    return this.#result("log", query);
  }

  search(query) {
    return this.#result("search", query);
  }

  async cancel(run) {
    this.cancelled.add(run);
    if (!(await this.#result("cancel", { run }))) this.cancelled.delete(run);
  }
}
