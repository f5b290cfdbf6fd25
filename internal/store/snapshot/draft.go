package snapshot

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
)

// draftRoom is the most that a draft holds of new content and pages.
const draftRoom = 1 << 20

var errTooMuch = errors.New("too much has changed for a draft")

// A Draft is a snapshot made without the store, on trust that it still holds what
// it was last sent. So it can be made while the store is being reached.
type Draft struct {
	Uploaded
	// Packs are the new ones, by name, which the caller must store.
	Packs map[string][]byte

	making *making
}

// Draft returns nil if more than a little has changed, or anything else is in the way; Run then says what. It writes nothing.
func (u Upload) Draft(ctx context.Context) *Draft {
	u.Progress = nil
	d := &Draft{Packs: map[string][]byte{}, making: u.begin()}
	var mu sync.Mutex
	d.making.room, d.making.send = draftRoom, func(_ context.Context, name string, pack []byte) error {
		mu.Lock()
		defer mu.Unlock()
		d.Packs[name] = pack
		return nil
	}
	var err error
	if d.Uploaded, err = d.making.run(ctx); err != nil {
		return nil
	}
	return d
}

// Holds reports whether there is a draft, and the store has the packs that it took on trust.
func (d *Draft) Holds(stored map[string]int64) bool {
	return d != nil && !slices.ContainsFunc(d.Snapshot.Packs, func(name string) bool {
		return d.Packs[name] == nil && stored[name] != d.making.placed.PackSizes[name]
	})
}

// Remember keeps what was learnt in making the draft, for the next snapshot.
func (d *Draft) Remember(stored map[string]int64) {
	stored = maps.Clone(stored)
	for name, pack := range d.Packs {
		stored[name] = int64(len(pack))
	}
	d.making.placed.keepOnly(stored)
	d.making.remember()
}

// Put stores a draft's packs.
func Put(ctx context.Context, s store.Store, packs map[string][]byte) error {
	var puts errgroup.Group
	for name, pack := range packs {
		puts.Go(func() error { return s.Put(ctx, packKey(name), store.Bytes(pack)) })
	}
	return puts.Wait()
}
