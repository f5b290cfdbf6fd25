package provision

import (
	"context"
	"fmt"
	"os"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/secret"
)

// A builder gets the supplies of one run ready.
type builder struct {
	store store.Store
	plan  *plan.Plan
	// node is the one that the supplies are for, if nodes share no cache.
	node plan.Node
	// attempt is 0 before the job is queued.
	attempt int
	cache   cache.Cache
	secrets secret.Values
	log     *os.File
	scratch string
	base    shell.Environ
	all     stored
}

// Ensure builds whatever a run needs that is not in the cache, and records where
// it all is. Its output goes to the builder's log of this attempt; 0 is before
// the submit. A failure is a problem that quotes the tool's own error.
func Ensure(ctx context.Context, s dir.Store, base shell.Environ, p *plan.Plan, attempt int) error {
	b := &builder{store: s, plan: p, base: base}
	b.cache = cache.Cache{Store: dir.Store(p.Target.Cache), User: s.Path(run.Folder(p.ID).Top().Root()), Say: b.say}
	return b.ensure(ctx, attempt, p.Roles)
}

// EnsureOn is Ensure for one node, on a machine of its own.
func EnsureOn(ctx context.Context, s store.Store, base shell.Environ, p *plan.Plan, attempt int, node plan.Node) error {
	b := &builder{store: s, plan: p, base: base, node: node}
	b.cache = cache.Cache{Store: machineCache, User: p.ID, Say: b.say}
	return b.ensure(ctx, attempt, []plan.Role{*node.Role})
}

func (b *builder) ensure(ctx context.Context, attempt int, roles []plan.Role) error {
	b.attempt = attempt
	folder := run.Folder(b.plan.ID)
	var err error
	b.secrets, err = secret.Read(ctx, b.store, folder.Secrets())
	if err != nil {
		return err
	}

	if err := os.MkdirAll(b.cache.Path(cache.Scratch), 0o700); err != nil {
		return err
	}
	b.scratch, err = os.MkdirTemp(b.cache.Path(cache.Scratch), string(folder.Top())+"-")
	if err != nil {
		return err
	}
	defer func() { _ = dir.RemoveAll(b.scratch) }() // If this fails, gc removes it.

	logKey := folder.Log(attempt, plan.Process{Role: plan.Builder.Role, Index: b.node.Number})
	writer, err := journal.NewWriter(b.store, logKey, b.scratch)
	if err != nil {
		return err
	}
	pipe, err := journal.NewPipe(b.secrets.Mask(writer), nil)
	if err != nil {
		return err
	}
	b.log = pipe.File

	err = b.supplyRoles(ctx, roles)
	closeErr := pipe.Close() // The log must be whole before a failure quotes it.
	if err != nil {
		return explain(err, journal.Tail(context.WithoutCancel(ctx), b.store, logKey, 16<<10))
	}
	if closeErr != nil {
		return closeErr
	}
	return store.PutJSON(ctx, b.store, folder.Supplies(b.node.Number), b.all)
}

func (b *builder) supplyRoles(ctx context.Context, roles []plan.Role) error {
	b.all.Roles = map[string]Supplies{}
	for i := range roles {
		forRole := &roleBuilder{builder: b, role: &roles[i]}
		supplies, err := forRole.supply(ctx)
		if err != nil {
			return err
		}
		b.all.Roles[roles[i].Name] = supplies
	}
	return nil
}

// get returns the cache's folder for a recipe, and notes that the run uses it.
func (b *builder) get(ctx context.Context, r cache.Recipe) (string, error) {
	if r.Kind == cache.Environments && b.plan.Target.Traits.DiskDiesWithRun {
		r = b.viaBucket(ctx, r)
	}
	folder, err := b.cache.Get(ctx, r)
	b.all.Folders = append(b.all.Folders, folder)
	return folder, err
}

func (b *builder) say(format string, args ...any) {
	fmt.Fprintf(b.log, "sortie: "+format+"\n", args...)
}
