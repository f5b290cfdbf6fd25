package save

import (
	"context"
	"errors"
	"maps"
	"slices"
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
	hasTears := l.torn.Trees != nil || l.torn.Paths != nil
	if len(unsaved) == 0 && l.err == nil && !hasTears {
		for _, name := range l.gone {
			s.drop(name)
		}
	}
	if err := l.finish(ctx); err != nil {
		return errors.Join(describe(unsaved), l.err, err)
	}

	// Reading every file is slow, so it waits until the rest is safe.
	var err error
	if stale := l.findStale(ctx); stale != nil {
		maps.Copy(unsaved, l.sendInSteps(ctx, stale))
		err = l.finish(ctx)
	}
	return errors.Join(describe(unsaved), l.err, err)
}

// neverRestless is the last save's answer for every file, since the job's processes have ended.
func neverRestless(text.Raw) bool { return false }

// sendInSteps makes files a part of the save, and returns why for those that it could not.
func (l *lastSave) sendInSteps(ctx context.Context, files []mirror.Entry) map[text.Raw]error {
	// waiting has the files of the trees in which some file has failed.
	var waiting []mirror.Entry
	steps := l.steps(files)
	for i, step := range steps {
		waiting = append(waiting, l.sendStep(ctx, step)...)
		if i+1 < len(steps) || len(waiting) > 0 {
			l.putProgress(ctx)
		}
	}

	failed := map[text.Raw]error{}
	if len(waiting) == 0 {
		return failed
	}
	// The error of this is among those that are left in failed.
	_ = l.persist(ctx, func() error {
		failed = l.send(ctx, waiting, neverRestless)
		return l.mostHopeful(failed)
	})
	l.keep(waiting)
	return failed
}

// sendStep sends one step, and keeps the trees of it that went up whole. It returns the files of the others.
func (l *lastSave) sendStep(ctx context.Context, step []mirror.Entry) (waiting []mirror.Entry) {
	hasFailed := map[string]bool{}
	for name := range l.send(ctx, step, neverRestless) {
		hasFailed[treeOf(name)] = true
	}
	var done []mirror.Entry
	for _, e := range step {
		if hasFailed[treeOf(e.Path)] {
			waiting = append(waiting, e)
		} else {
			done = append(done, e)
		}
	}
	l.keep(done)
	return waiting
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
	// The rest of a large tree comes after the start of every tree.
	var rest []mirror.Entry
	for _, tree := range l.byTree(files) {
		first := min(len(tree.added), stepFiles)
		step := slices.Concat(tree.replacing, tree.added[:first])
		rest = append(rest, tree.added[first:]...)

		// Small trees share a step. The newest has one to itself, so that nothing slows it.
		last := len(steps) - 1
		if last > 0 && isSmall(steps[last]) && isSmall(step) {
			steps[last] = append(steps[last], step...)
		} else {
			steps = append(steps, step)
		}
	}
	return slices.AppendSeq(steps, slices.Chunk(rest, 10*stepFiles))
}

// treeChanges is the changed files of one tree: those that replace saved ones, and those that are new.
type treeChanges struct {
	replacing, added []mirror.Entry
}

// byTree groups files by tree. The trees come in the order of their first files.
func (l *lastSave) byTree(files []mirror.Entry) []*treeChanges {
	var trees []*treeChanges
	byName := map[string]*treeChanges{}
	for _, e := range files {
		name := treeOf(e.Path)
		tree := byName[name]
		if tree == nil {
			tree = &treeChanges{}
			byName[name] = tree
			trees = append(trees, tree)
		}
		if l.isKnown(e.Path) {
			tree.replacing = append(tree.replacing, e)
		} else {
			tree.added = append(tree.added, e)
		}
	}
	return trees
}

func isSmall(step []mirror.Entry) bool {
	files, bytes := mirror.Listing{Entries: step}.Totals()
	return files < stepFiles && bytes < stepBytes
}

// findStale reads the files that seem unchanged, and returns those that are not.
// A write through a memory map may leave no other sign.
func (l *lastSave) findStale(ctx context.Context) (stale []mirror.Entry) {
	justSent := mirror.Listing{Entries: l.changed}.ByPath()
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelSends)
	for name, e := range l.all {
		was := l.known(name)
		_, isFresh := justSent[name]
		if isFresh || was.Hash == "" || !e.IsFile() {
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
	_ = group.Wait() // The tasks return no errors.
	slices.SortFunc(stale, newestFirst)
	return stale
}

// lastPart returns the node's last part as it is now, which is not yet marked as whole.
func (l *lastSave) lastPart() part {
	p := l.currentPart(l.view)
	p.Torn = l.torn
	return p
}

func (l *lastSave) put(ctx context.Context, p part) error {
	return store.PutJSON(ctx, l.Store, l.lastKey(l.Attempt, l.Node), p)
}

// putProgress stores what is saved so far, but spends at most a fifth of the time on that.
func (l *lastSave) putProgress(ctx context.Context) {
	began := time.Now()
	if !began.After(l.nextStep) {
		return
	}
	_ = l.put(ctx, l.lastPart()) // It is stored again at the end.
	l.nextStep = time.Now().Add(4 * time.Since(began))
}

// finish stores the part as all that the node can save.
func (l *lastSave) finish(ctx context.Context) error {
	p := l.lastPart()
	p.Whole = true
	return l.persist(ctx, func() error { return l.put(ctx, p) })
}

// persist repeats a call for as long as its error is worth it.
func (l *lastSave) persist(ctx context.Context, call func() error) error {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second}
	began := time.Now()
	for {
		err := call()
		if err == nil || time.Since(began) >= l.Patience(err) {
			return err
		}
		if pause.Wait(ctx) != nil {
			return err // The call's error says more than the context's.
		}
	}
}
