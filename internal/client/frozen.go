package client

import (
	"cmp"
	"context"
	"slices"
	"sync"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/client/why"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// frozen is a run's plan and its snapshot, which is read only if it is needed.
type frozen struct {
	plan    *plan.Plan
	target  target.Target
	entries func() ([]snapshot.Entry, error)
}

func (c *Client) thaw(ctx context.Context, e index.Entry) (f frozen, err error) {
	if f.target, err = c.reach(c.whereIs(e)); err != nil {
		return f, err
	}
	f.plan, err = fetch(ctx, c, func() (*plan.Plan, error) { return kinds.Runs(f.target.Store()).Plan(ctx, e.Run.ID) })
	f.entries = sync.OnceValues(func() ([]snapshot.Entry, error) { return snapshot.Manifest(ctx, f.target.Store(), f.plan.Snapshot) })
	return f, err
}

// file returns one of the snapshot's entries, if it has that. whole is unset if its content is too large to show, or cannot be read.
func (f frozen) file(ctx context.Context, name string) (e *snapshot.Entry, content []byte, whole bool) {
	entries, _ := f.entries() // a purged snapshot has none
	at := slices.IndexFunc(entries, func(e snapshot.Entry) bool { return string(e.Path) == name })
	if at < 0 {
		return nil, nil, false
	}
	if e = &entries[at]; e.Size() > units.MB {
		return e, nil, false
	}
	content, err := snapshot.ReadFile(ctx, f.target.Store(), *e)
	return e, content, err == nil
}

// filesChangedFrom names the files in which two snapshots differ.
func (f frozen) filesChangedFrom(base frozen) ([]string, error) {
	if base.plan.Snapshot.ID == f.plan.Snapshot.ID {
		return []string{}, nil
	}
	before, err := base.entries()
	after, afterErr := f.entries()
	return why.Differing(why.Contents(before), why.Contents(after)), cmp.Or(err, afterErr)
}
