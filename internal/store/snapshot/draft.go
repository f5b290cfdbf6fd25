package snapshot

import (
	"context"
	"errors"
	"maps"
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

	snapshotter *snapshotter
}

// Draft makes a draft, and writes nothing. It returns nil if more than a little has changed,
// or if anything else is in the way; Run then says what.
func (u Upload) Draft(ctx context.Context) *Draft {
	var mu sync.Mutex
	packs := map[string][]byte{}
	keep := func(_ context.Context, name string, pack []byte) error {
		mu.Lock()
		defer mu.Unlock()
		packs[name] = pack
		return nil
	}

	u.Progress = nil
	s := u.newSnapshotter(keep, draftRoom)
	uploaded, err := s.run(ctx)
	if err != nil {
		return nil
	}
	return &Draft{Uploaded: uploaded, Packs: packs, snapshotter: s}
}

// Holds reports whether there is a draft, and the store has the packs that it took on trust.
func (d *Draft) Holds(stored map[string]int64) bool {
	if d == nil {
		return false
	}
	for _, name := range d.Snapshot.Packs {
		isTrusted := d.Packs[name] == nil
		if isTrusted && stored[name] != d.snapshotter.packer.placed.PackSizes[name] {
			return false
		}
	}
	return true
}

// Remember keeps what was learnt in making the draft, for the next snapshot.
func (d *Draft) Remember(stored map[string]int64) {
	sizes := map[string]int64{}
	maps.Copy(sizes, stored)
	for name, pack := range d.Packs {
		sizes[name] = int64(len(pack))
	}
	d.snapshotter.packer.placed.keepOnly(sizes)
	d.snapshotter.remember()
}

// Put stores a draft's packs.
func Put(ctx context.Context, s store.Store, packs map[string][]byte) error {
	var puts errgroup.Group
	for name, pack := range packs {
		puts.Go(func() error { return s.Put(ctx, packKey(name), store.Bytes(pack)) })
	}
	return puts.Wait()
}
