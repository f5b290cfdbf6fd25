package snapshot

import (
	"context"
	"math"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
)

// A File is something on the laptop that belongs in a snapshot.
type File struct {
	// Path is slash-separated, and relative to the project.
	Path  string
	Kind  Kind
	Link  string
	Stamp Stamp
	// Wanted is set if the user asked for this very file, even if it is a private key.
	Wanted bool
}

// An Upload sends files to a store, leaving out what the store already has.
type Upload struct {
	Dir   string
	Files []File
	Store store.Store
	// StoreID tells this store from others in the caches that CacheDir holds.
	StoreID, CacheDir string
	// Stored is the store's packs and their sizes, from Packs.
	Stored map[string]int64
	// Progress, if set, is told how many more of the files' bytes are in the
	// store. It is called from several goroutines.
	Progress func(bytes int64)
}

// Uploaded is the outcome of an Upload.
type Uploaded struct {
	Snapshot plan.Snapshot
	// Sent is the bytes that had to travel.
	Sent int64
	// PrivateKeys are the files that were left out for their content.
	PrivateKeys []string
}

// Run makes the snapshot. What it sent before a failure is not sent again.
func (u Upload) Run(ctx context.Context) (Uploaded, error) {
	put := func(ctx context.Context, name string, pack []byte) error {
		return u.Store.Put(ctx, packKey(name), store.Bytes(pack))
	}
	s := u.newSnapshotter(put, math.MaxInt64)
	defer s.remember()
	s.packer.placed.keepOnly(u.Stored)
	return s.run(ctx)
}
