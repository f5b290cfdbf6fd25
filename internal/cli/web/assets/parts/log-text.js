// The text of one log. It is read in parts, from where it was opened outwards, and follows the log's end once it has reached it.

// The pane holds about this many bytes while it follows a log. If it falls further behind, it skips to the end.
const followedBytes = 512 * 1024;

function LogText({ query, size: logSize, place }) {
  const source = useContext(Source);
  const pane = useRef();
  const [parts, setParts] = useState([]);
  const [isFollowing, setIsFollowing] = useState(place.offset == null);
  const isReading = useRef(false);
  // restore puts the pane's scrolling right once new parts have been drawn.
  const restore = useRef(null);
  useLayoutEffect(() => restore.current?.(pane.current), [parts]);

  const isAtBottom = () => pane.current.scrollHeight - pane.current.scrollTop - pane.current.clientHeight < 20;
  const keepBottomAt = (distance) => (element) => element.scrollTo(0, element.scrollHeight - distance);
  // read fetches the parts at some offsets. combine returns all the parts that are then shown, and how to restore the scrolling.
  const read = async (offsets, combine) => {
    if (isReading.current) return;
    isReading.current = true;
    const found = await Promise.all(offsets.map((offset) => source.log({ ...query, ...offset })));
    isReading.current = false;
    if (!pane.current || found.includes(null)) return;
    const [next, scroll] = combine(found);
    restore.current = scroll;
    setParts(next);
    if (next.at(-1).reach >= logSize) setIsFollowing(true);
  };

  const readEnd = () => read([{ before: logSize }], (found) => [found, keepBottomAt(0)]);
  const readAround = (offset) => {
    const showMatch = (element) => element.scrollTo(0, (element.querySelector("mark")?.offsetTop ?? 0) - element.clientHeight / 2);
    return read([offset > 0 && { before: offset }, { after: offset }].filter(Boolean), (found) => [found, showMatch]);
  };
  const readEarlier = () => read([{ before: parts[0].start }], ([found]) => {
    const whole = { ...found, text: found.text + found.rest };
    return [[whole, ...parts], keepBottomAt(pane.current.scrollHeight - pane.current.scrollTop)];
  });
  const readLater = () => read([{ after: parts.at(-1).end }], ([found]) => {
    const all = [...parts.filter((part) => part.start !== found.start), found];
    if (!isFollowing || !isAtBottom()) return [all, null];
    return [all.filter((part) => found.end - part.end < followedBytes), keepBottomAt(0)];
  });

  const behind = logSize - (parts.at(-1)?.reach ?? 0);
  const follow = () => {
    const wouldHold = parts.at(-1).end - parts[0].start + behind;
    if (isAtBottom() && behind > followedBytes) readEnd();
    else if (isAtBottom() || wouldHold < 4 * followedBytes) readLater();
    else setIsFollowing(false);
  };
  useEffect(() => {
    if (parts.length === 0 && place.offset == null) readEnd();
    else if (parts.length === 0) readAround(place.offset);
    else if (isFollowing && behind > 0) follow();
  }, [logSize, behind, isFollowing]);

  const show = (part) => {
    const end = place.isMatch && part.start === place.offset ? part.text.indexOf("\n") + 1 : 0;
    return el("div", { key: part.start }, end > 0 && el("mark", part.text.slice(0, end)), part.text.slice(end));
  };
  return el("div.card.log", { ref: pane, tabIndex: 0 },
    parts[0]?.start > 0 && el("button", { onClick: readEarlier }, `Earlier lines (${size(parts[0].start)})`),
    el("div", parts.map(show)),
    el("div", parts.at(-1)?.rest),
    parts.length > 0 && !isFollowing && behind > 0 && el("button", { onClick: readLater }, `Later lines (${size(behind)})`));
}
