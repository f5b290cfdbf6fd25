// A run's pictures. Those of a series share a card, and a slider goes through them.

const albumsAtATime = 12;

function Albums({ albums, address }) {
  const [limit, setLimit] = useState(albumsAtATime);
  const cards = albums.slice(0, limit).map((album) => el(Album, { key: album.name, album, address }));
  const showMore = el("button", { onClick: () => setLimit(limit + 4 * albumsAtATime) }, "Show more");
  return section("Pictures", el("div.grid.albums", cards), albums.length > limit && el("p.dim", `${limit} of ${albums.length} are shown. `, showMore));
}

function Album({ album: { name, pictures }, address }) {
  // Nothing is chosen while the slider is at its end, so that it follows a series that grows.
  const [chosen, setChosen] = useState(null);
  const [isLarge, setIsLarge] = useState(false);
  const last = pictures.length - 1;
  const index = Math.min(chosen ?? last, last);
  const picture = pictures[index];

  const onInput = (event) => setChosen(Number(event.target.value) < last ? Number(event.target.value) : null);
  const slider = () => last > 0 && el("div.slider",
    el("input", { type: "range", min: 0, max: last, value: index, onInput, "aria-label": `Which of ${name}` }),
    el("span.dim", picture.label.split("/").at(-1), ` (${index + 1} of ${pictures.length})`));
  // An SVG runs no script while it is an img.
  const image = () => el("img", { src: picture.data ?? `${address}&${picture.query}`, alt: picture.label, loading: "lazy" });
  return el("figure.card",
    el("figcaption", el("span.name", name)),
    el("button.plain.picture", { onClick: () => setIsLarge(true), title: "Enlarge" }, image()),
    slider(),
    isLarge && el(Dialog, { onClose: () => setIsLarge(false) }, el("h2", name), el("div.picture", image()), slider()));
}
