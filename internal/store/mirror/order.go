package mirror

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A filesystem's clock moves in ticks, of a few milliseconds or of a whole second. Two files get
// different change times only if a tick lies between them, so this bounds how many are waited for.
const (
	mostTicks   = 500
	tickTimeout = 20 * time.Second
	longestTick = 2 * time.Second
	// newestApart is how many of the newest entries are always kept apart.
	newestApart = 4
)

// Order gives the copies in dir their originals' order in time, since scripts pick "the
// newest checkpoint" by either of two times. The modification time is set. The change time
// cannot be, so the files and folders are touched one by one, the oldest first.
func Order(l Listing, dir *os.Root) error {
	entries := l.Where(func(e Entry) bool { return e.Link == "" }).Entries
	if len(entries) == 0 {
		return nil
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return written(a).Compare(written(b)) })
	t := toucher{at: &safefile.Cursor{Root: dir}}
	defer t.at.Close()

	// Two touches put the first entry after all that is already there, and show how long a tick is.
	if err := t.touch(entries[0]); err != nil {
		return err
	}
	began := time.Now()
	for range 2 {
		if err := t.touchLater(entries[0]); err != nil {
			return err
		}
	}
	twoTicks := max(time.Since(began), time.Nanosecond)
	ticks := min(mostTicks, int(2*tickTimeout/twoTicks))

	apart := widestGaps(entries, ticks)
	for i := 1; i < len(entries); i++ {
		touch := t.touch
		if apart[i] {
			touch = t.touchLater
		}
		if err := touch(entries[i]); err != nil {
			return err
		}
	}
	return nil
}

// written is when an entry's original last changed, as far as is known.
func written(e Entry) time.Time {
	if e.Changed.IsZero() {
		return e.Modified
	}
	return e.Changed
}

// widestGaps picks the entries that are most worth telling from the one before: the newest,
// and n of those that followed the longest pauses.
func widestGaps(entries []Entry, n int) map[int]bool {
	gap := func(i int) time.Duration { return written(entries[i]).Sub(written(entries[i-1])) }

	// later has the index of each entry that is newer than the one before it, the newest first.
	var later []int
	for i := len(entries) - 1; i > 0; i-- {
		if gap(i) > 0 {
			later = append(later, i)
		}
	}
	newest := min(newestApart, len(later))
	slices.SortStableFunc(later[newest:], func(a, b int) int { return cmp.Compare(gap(b), gap(a)) })

	picked := map[int]bool{}
	for _, i := range later[:min(newest+n, len(later))] {
		picked[i] = true
	}
	return picked
}

// A toucher sets entries' times.
type toucher struct {
	at *safefile.Cursor
	// latest is the change time that the last touch gave.
	latest int64
}

func (t *toucher) touch(e Entry) error {
	folder, name, err := t.at.To(e.Name())
	if err != nil {
		return err
	}
	if err := folder.Chtimes(name, time.Now(), e.Modified); err != nil {
		return err
	}
	info, err := folder.Lstat(name)
	if err != nil {
		return err
	}
	t.latest = snapshot.StampOf(info).Changed
	return nil
}

// touchLater touches an entry until its change time is after the last one's.
func (t *toucher) touchLater(e Entry) error {
	before := t.latest
	began := time.Now()
	for {
		if err := t.touch(e); err != nil {
			return err
		}
		if t.latest > before || time.Since(began) > longestTick {
			return nil
		}
		time.Sleep(time.Millisecond + time.Since(began)/10)
	}
}
