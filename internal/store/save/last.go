package save

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

// The last save goes in steps of about this much, and each step leaves a save that a restore can use.
const (
	stepFiles = 1000
	stepBytes = 64 << 20
)

// Ending says how the last save is to be made.
type Ending struct {
	// CutOff lists the files that the job was writing when it was stopped.
	CutOff []text.Raw
	// KilledAt is when the job was stopped, if a signal ended it.
	KilledAt time.Time
	// Patience says how long to keep trying after an error.
	Patience func(error) time.Duration
}

// A lastSave is the save that follows the end of the job's processes.
type lastSave struct {
	*Saver
	Ending
	view
	torn tears
	// nextStep is when it is worth storing the part again.
	nextStep time.Time
}

// Last saves everything, the newest first, since the machine may go at any moment. Its error names what was not saved.
func (s *Saver) Last(ctx context.Context, ending Ending) error {
	l := &lastSave{Saver: s, Ending: ending, view: s.look()}
	l.torn = s.findTears(l.view, ending)
	clear(s.sent) // These were read while the job ran.
	unsaved := l.sendInSteps(ctx, l.changed)
	// What was deleted stays while anything is missing, since that may be its successor.
	if len(unsaved) == 0 && l.err == nil && l.torn.Trees == nil && l.torn.Paths == nil {
		for _, name := range l.gone {
			s.drop(name)
		}
	}
	if err := l.finish(ctx); err != nil {
		return errors.Join(describe(unsaved), l.err, err)
	}

	var err error
	if stale := l.findStale(ctx); stale != nil {
		maps.Copy(unsaved, l.sendInSteps(ctx, stale))
		err = l.finish(ctx)
	}
	return errors.Join(describe(unsaved), l.err, err)
}

// sendInSteps makes files a part of the save, and returns why for those that it could not.
func (l *lastSave) sendInSteps(ctx context.Context, files []mirror.Entry) map[text.Raw]error {
	never := func(text.Raw) bool { return false }
	failed := map[text.Raw]error{}
	// waiting has the trees in which some file has failed.
	var waiting []mirror.Entry
	steps := l.steps(files)
	for i, step := range steps {
		troubled := map[string]bool{}
		for name, err := range l.send(ctx, step, never) {
			failed[name], troubled[treeOf(name)] = err, true
		}
		var done []mirror.Entry
		for _, e := range step {
			if troubled[treeOf(e.Path)] {
				waiting = append(waiting, e)
			} else {
				done = append(done, e)
			}
		}
		l.keep(done)
		if began := time.Now(); (i+1 < len(steps) || waiting != nil) && began.After(l.nextStep) {
			_ = l.put(ctx, false) // It is stored again at the end.
			l.nextStep = time.Now().Add(4 * time.Since(began))
		}
	}
	if waiting != nil {
		_ = l.persist(ctx, func() error { // What is left is in failed.
			failed = l.send(ctx, waiting, never)
			return l.mostHopeful(failed)
		})
		l.keep(waiting)
	}
	return failed
}

// mostHopeful returns the error that is worth the longest wait, or nil if there is none.
func (l *lastSave) mostHopeful(failed map[text.Raw]error) (best error) {
	for _, err := range failed {
		if best == nil || l.Patience(err) > l.Patience(best) {
			best = err
		}
	}
	return best
}

// steps deals files, which come newest first, into steps. A tree stays in one step, so that a checkpoint is saved
// whole or not at all. Only a tree of very many files takes several, and its first has all that replace saved ones.
func (l *lastSave) steps(files []mirror.Entry) (steps [][]mirror.Entry) {
	var order []string
	replacing, added := map[string][]mirror.Entry{}, map[string][]mirror.Entry{}
	for _, e := range files {
		tree := treeOf(e.Path)
		if replacing[tree] == nil && added[tree] == nil {
			order = append(order, tree)
		}
		if l.known(e.Path).Path != "" {
			replacing[tree] = append(replacing[tree], e)
		} else {
			added[tree] = append(added[tree], e)
		}
	}
	// The rest of a large tree comes after the start of every tree.
	var rest []mirror.Entry
	for _, tree := range order {
		first := min(len(added[tree]), stepFiles)
		step := slices.Concat(replacing[tree], added[tree][:first])
		rest = append(rest, added[tree][first:]...)
		if last := len(steps) - 1; last > 0 && isSmall(steps[last]) && isSmall(step) {
			steps[last] = append(steps[last], step...)
		} else {
			steps = append(steps, step)
		}
	}
	return slices.AppendSeq(steps, slices.Chunk(rest, 10*stepFiles))
}

func isSmall(step []mirror.Entry) bool {
	files, bytes := mirror.Listing{Entries: step}.Totals()
	return files < stepFiles && bytes < stepBytes
}

// findStale reads the files that seem unchanged, and returns those that are not. A write through a memory map may leave no other sign.
func (l *lastSave) findStale(ctx context.Context) (stale []mirror.Entry) {
	justSent := mirror.Listing{Entries: l.changed}.ByPath()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelSends)
	for name, e := range l.all {
		was := l.known(name)
		if _, isFresh := justSent[name]; isFresh || was.Hash == "" || !e.IsFile() {
			continue
		}
		group.Go(func() error {
			// One that cannot be read was readable when it was saved, and nothing says that it has changed.
			if hash, err := hashFile(ctx, l.path(name), e.Size); err == nil && hash != was.Hash {
				mu.Lock()
				defer mu.Unlock()
				stale = append(stale, e)
			}
			return nil
		})
	}
	_ = group.Wait()
	slices.SortFunc(stale, newestFirst)
	return stale
}

// put stores the node's last part.
func (l *lastSave) put(ctx context.Context, isWhole bool) error {
	p := l.currentPart(l.view)
	p.Whole, p.Torn = isWhole, l.torn
	return store.PutJSON(ctx, l.Store, l.lasts(l.Attempt)+"/"+strconv.Itoa(l.Node), p)
}

func (l *lastSave) finish(ctx context.Context) error {
	return l.persist(ctx, func() error { return l.put(ctx, true) })
}

// persist repeats a call for as long as its error is worth it.
func (l *lastSave) persist(ctx context.Context, call func() error) error {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second}
	for began := time.Now(); ; {
		err := call()
		if err == nil || time.Since(began) >= l.Patience(err) || pause.Wait(ctx) != nil {
			return err
		}
	}
}
