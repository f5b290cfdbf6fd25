package provision

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/archive"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
)

// machineCache is the cache of a machine that lasts for one run. It is at the same
// path on each, since an environment cannot be moved.
const machineCache = "/tmp/sortie-cache"

// viaBucket makes a recipe restore what an earlier machine has built, or else leave a copy for later ones.
func (b *builder) viaBucket(ctx context.Context, r cache.Recipe) cache.Recipe {
	wrapped := r
	wrapped.Quiet = true
	wrapped.Build = func(folder string) error { return b.restoreOrBuild(ctx, r, folder) }
	return wrapped
}

// restoreOrBuild fills a folder of the cache. Of a role's nodes, only the first writes to the bucket.
func (b *builder) restoreOrBuild(ctx context.Context, r cache.Recipe, folder string) error {
	isFirst := b.node.Rank == 0
	entry := r.Kind + "/" + cache.Key(r.Key, folder)
	if isFirst { // This mark makes gc spare the entry for as long as the run exists.
		mark := entry + "/users/" + string(run.Folder(b.plan.ID).Top())
		if err := b.store.Put(ctx, mark, store.Bytes(nil)); err != nil {
			return err
		}
	}

	key := entry + "/files.tar.gz"
	err := archive.Get(ctx, b.store, key, folder)
	if err == nil {
		b.say("restored %s from the bucket", r.Name)
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		b.say("could not restore %s: %v", r.Name, err)
	}

	// A restore that failed may have left files.
	if err := dir.RemoveAll(folder); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	b.say("building %s", r.Name)
	if err := r.Build(folder); err != nil {
		return err
	}

	if isFirst {
		if err := archive.Put(ctx, b.store, key, folder, b.scratch); err != nil {
			b.say("could not keep %s for later runs: %v", r.Name, err)
		}
	}
	return nil
}
