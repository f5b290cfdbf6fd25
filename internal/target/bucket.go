package target

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/save"
)

// bucketStorage is the storage of a site whose store is a bucket. Jobs work on their own disks, and save to it.
type bucketStorage struct {
	store store.Bucket
}

func (bucketStorage) readPace() backoff.Backoff {
	return backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}
}

func (b bucketStorage) listAll(ctx context.Context, folder string) ([]store.Entry, error) {
	return store.Entries(ctx, b.store, folder)
}

func (b bucketStorage) saves(id string) save.Series {
	return save.Series{Store: b.store, Root: run.Folder(id).Saves()}
}

func (b bucketStorage) inherit(ctx context.Context, p *plan.Plan, files mirror.Listing) error {
	return b.saves(p.ID).Inherit(ctx, files)
}

// ensureRunner only looks for it, since the client has sent it.
func (b bucketStorage) ensureRunner(ctx context.Context, p *plan.Plan) error {
	isPresent, err := store.Exists(ctx, b.store, runnerKey(p.Runner))
	if err != nil || isPresent {
		return err
	}
	return problem.Errorf(problem.SnapshotMissing, "sortie's runner has just been deleted from the bucket").
		WithFix("submit the job again")
}
