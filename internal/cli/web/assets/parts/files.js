// What a run has produced: its pictures, its log and its files.

// The files of a run that is still going are listed this often, in milliseconds.
const filesInterval = 5000;
const filesAtATime = 200;

function Produced({ run }) {
  const source = useContext(Source);
  const revision = isFinal(run) ? "final" : Math.floor(Date.parse(run.as_of) / filesInterval);
  const [listing] = useAnswer((id) => source.files(id), run.id, revision);
  const address = listing?.address;
  return [
    listing?.albums?.length > 0 && el(Albums, { albums: listing.albums, address }),
    run.logs?.length > 0 && el(Logs, { run, address }),
    listing?.files?.length > 0 && el(FileList, { ...listing, run }),
  ];
}

function FileList({ files, more, address, run }) {
  const [filter, setFilter] = useState("");
  const [limit, setLimit] = useState(filesAtATime);
  const matching = useMemo(() => {
    const isWanted = matcher(filter);
    return files.filter((file) => isWanted(file.path));
  }, [files, filter]);

  const row = (file) => {
    const href = `${address}&${file.query}`;
    const name = address ? el("a", { href, target: "_blank", rel: "noreferrer" }, file.path) : file.path;
    const save = address && el("a", { href: `${href}&save`, download: "", "aria-label": `Save ${file.path}` }, "Save");
    return keyed(file.query, [el("code", name, file.link && el("span.dim", ` → ${file.link}`)), !file.link && el("span.dim", size(file.size)), save]);
  };
  const showMore = el("button", { onClick: () => setLimit(limit + 5 * filesAtATime) }, "Show more");
  return el("section",
    el("header", el("h2", "Files"), el("span.dim", count(files.length + more, "file")), el("span.spacer"), searchBox("Filter files", filter, setFilter)),
    el("div.card.tall.files", matching.length > 0 ? table(null, matching.slice(0, limit).map(row)) : el("p.dim", "No file matches this filter.")),
    matching.length > limit && el("p.dim", `The first ${limit} are shown. `, showMore),
    more > 0 && el("p.dim", prose(`${count(more, "file")} in the deepest folders are left out. \`sortie files ${run.id}\` lists them all.`)));
}
