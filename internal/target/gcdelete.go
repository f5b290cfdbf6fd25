package target

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

// garbage is a value, or a folder of them, that no run was found to need.
type garbage struct {
	key  string
	size int64
	// isInCacheApart is set if it is not in the site's store.
	isInCacheApart bool
}

func (g *gc) storeOf(what garbage) store.Store {
	if what.isInCacheApart {
		return g.cache
	}
	return g.store
}

// deleteCandidates deletes them in rounds, each under a mark that holds back submits.
func (g *gc) deleteCandidates(ctx context.Context) error {
	if g.isDryRun {
		for _, candidate := range g.candidates {
			g.freed.addFile(candidate.size)
		}
		return nil
	}

	var err error
	for len(g.candidates) > 0 && err == nil {
		err = g.deleteRound(ctx)
	}
	unmarkErr := g.unmark(ctx, g.lastMark)
	return errors.Join(err, g.refusal, unmarkErr)
}

// deleteRound deletes candidates of one store, for as long as submits are sure to heed one mark there.
func (g *gc) deleteRound(ctx context.Context) error {
	deadline := time.Now().Add(markLife / 2)
	err := g.renewMark(ctx)
	if problem.IsDiskFull(err) {
		// There is no room for the mark until something has gone. Nor is there any for a new run to say what it needs.
		if err := g.rereadNeeds(ctx); err != nil {
			return err
		}
		g.deleteNext(ctx)
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	if time.Now().After(deadline) {
		return problem.Errorf(problem.GCUnfinished, "gc stopped, since reading the runs holds up submits for too long").
			WithFix("run it again, or first remove some runs with `sortie rm`")
	}

	for len(g.candidates) > 0 && ctx.Err() == nil {
		if time.Now().After(deadline) || g.candidates[0].isInCacheApart != g.lastMark.isInCacheApart {
			break
		}
		g.deleteNext(ctx)
	}
	return ctx.Err()
}

// renewMark leaves a new mark and rereads the plans. Only then does the last mark go: a submit that
// has waited for it may take its plan back, to send what is gone, and the rest must stay meanwhile.
func (g *gc) renewMark(ctx context.Context) (err error) {
	last := g.lastMark
	defer func() { err = errors.Join(err, g.unmark(ctx, last)) }()
	g.lastMark, err = g.mark(ctx, g.candidates[0])
	if err != nil {
		return err
	}
	// A plan may be on its way through a shared filesystem.
	if err := backoff.Sleep(ctx, time.Second); err != nil {
		return err
	}
	return g.rereadNeeds(ctx)
}

// rereadNeeds finds what the runs have come to need since the candidates were found.
func (g *gc) rereadNeeds(ctx context.Context) error {
	if err := g.readRuns(ctx); err != nil {
		return err
	}
	maps.Copy(g.needed, g.inventory.neededKeys())
	return g.needBlobs(ctx)
}

// deleteNext deletes the first candidate, unless it is needed after all.
func (g *gc) deleteNext(ctx context.Context) {
	next := g.candidates[0]
	g.candidates = g.candidates[1:]
	if g.needed[next.key] {
		return
	}
	if err := g.delete(ctx, next); g.refusal == nil {
		g.refusal = err
	}
}

func (g *gc) delete(ctx context.Context, what garbage) error {
	if !g.isDryRun {
		if err := g.storeOf(what).Delete(ctx, what.key); err != nil {
			return err
		}
	}
	g.freed.addFile(what.size)
	return nil
}
