// What components need from outside: the address, answers from the server, and their own size and place.

const { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } = preactHooks;

// Source gives every component the place that its data comes from: the server, or the report's own file.
const Source = preact.createContext();

// An address ends in #RUN,RUN?SETTING=VALUE. Without runs it is that of the table.
function readAddress() {
  const [, runs, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { runs: new URLSearchParams(`runs=${runs}`).get("runs"), settings: new URLSearchParams(query) };
}

// useAddress returns the runs in the address, and the view: the settings that say how they are shown.
function useAddress() {
  const [address, setAddress] = useState(readAddress);
  useLayoutEffect(() => addEventListener("hashchange", () => setAddress(readAddress())), []);

  const set = (changes) => {
    const { settings } = readAddress();
    for (const [name, value] of Object.entries(changes)) {
      settings.delete(name);
      for (const item of [value].flat().filter(Boolean)) settings.append(name, item);
    }
    const query = settings.size > 0 ? `?${settings}` : "";
    history.replaceState(null, "", `#${address.runs}${query}`);
    setAddress(readAddress());
  };
  const view = {
    get: (name) => address.settings.get(name) ?? "",
    list: (name) => address.settings.getAll(name),
    toggle: (name, item) => set({ [name]: toggled(address.settings.getAll(name), item) }),
    set,
  };
  return { runs: address.runs, view };
}

// restAfter says how many milliseconds to wait after a call, so that a far or busy target is asked less often.
function restAfter(began) {
  return Math.min(15000, 10 * (Date.now() - began));
}

// usePolling calls ask again and again. After each answer, which is null if the call has failed, restOf says how many
// milliseconds to wait, or null to stop. It returns the last answer, and a function that brings the next few calls forward.
function usePolling(ask, restOf) {
  const [answer, setAnswer] = useState(null);
  const [hurries, setHurries] = useState(0);
  useLayoutEffect(() => {
    let isWanted = true;
    let timer;
    const poll = async (round) => {
      const began = Date.now();
      const next = document.hidden && round > 0 ? null : await ask();
      if (!isWanted) return;
      if (next) setAnswer(next);
      const rest = restOf(next, began);
      if (rest != null) timer = setTimeout(() => poll(round + 1), hurries > 0 && round < 10 ? 500 : rest);
    };
    poll(0);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [hurries]);
  return [answer, () => setHurries(hurries + 1)];
}

// useAnswer asks a question whenever it changes, unless it is null, and asks it again after a rest whenever the
// revision changes. One call is under way at a time. It returns the last answer, and whether that is to this question.
function useAnswer(ask, question, revision) {
  const [last, setLast] = useState({});
  const isAsking = useRef(false);
  const key = JSON.stringify(question);
  useLayoutEffect(() => {
    if (question == null || isAsking.current || (key === last.key && revision === last.revision)) return;
    const send = async () => {
      isAsking.current = true;
      const began = Date.now();
      const answer = await ask(question);
      isAsking.current = false;
      setLast({ key, revision, answer: answer ?? last.answer, restsUntil: Date.now() + restAfter(began) });
    };
    const timer = setTimeout(send, key === last.key ? last.restsUntil - Date.now() : 0);
    return () => clearTimeout(timer);
  }, [key, revision, last]);
  return [last.answer, key === last.key];
}

// useSize returns the size of an element, which is zero until it has been laid out.
function useSize(element) {
  const [box, setBox] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setBox(entry.contentRect));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return box;
}

// useIsNear reports whether an element is in view, or nearly.
function useIsNear(element) {
  const [isNear, setIsNear] = useState(false);
  useLayoutEffect(() => {
    const observer = new IntersectionObserver((entries) => setIsNear(entries.at(-1).isIntersecting), { rootMargin: "300px" });
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return isNear;
}

function useTitle(title) {
  useEffect(() => {
    document.title = title;
  }, [title]);
}
