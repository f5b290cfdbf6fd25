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
	build := r.Build
	r.Build = func(folder string) error {
		entry := r.Kind + "/" + cache.Key(r.Key, folder)
		if b.node.Rank == 0 { // gc spares it for as long as this run exists
			if err := b.store.Put(ctx, entry+"/users/"+string(run.Folder(b.plan.ID).Top()), store.Bytes(nil)); err != nil {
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
		if err := errors.Join(dir.RemoveAll(folder), os.Mkdir(folder, 0o700)); err != nil {
			return err
		}
		b.say("building %s", r.Name)
		if err := build(folder); err != nil || b.node.Rank > 0 {
			return err
		}
		if err := archive.Put(ctx, b.store, key, folder, b.scratch); err != nil {
			b.say("could not keep %s for later runs: %v", r.Name, err)
		}
		return nil
	}
	r.Quiet = true
	return r
}
