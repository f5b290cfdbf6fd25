package provision

import (
	"context"
	"fmt"
	"os"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/secret"
)

type builder struct {
	store store.Store
	plan  *plan.Plan
	// node is the one that the supplies are for, if nodes share no cache.
	node    plan.Node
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
	s, folder := b.store, run.Folder(b.plan.ID)
	b.all.Roles = map[string]Supplies{}
	var err error
	if b.secrets, err = secret.Read(ctx, s, folder.Secrets()); err != nil {
		return err
	}
	if err := os.MkdirAll(b.cache.Path(cache.Scratch), 0o700); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp(b.cache.Path(cache.Scratch), string(folder.Top())+"-"); err != nil {
		return err
	}
	defer func() { _ = dir.RemoveAll(b.scratch) }() // or gc does

	logKey := folder.Log(attempt, plan.Process{Role: plan.Builder.Role, Index: b.node.Number})
	writer, err := journal.NewWriter(s, logKey, b.scratch)
	if err != nil {
		return err
	}
	pipe, err := journal.NewPipe(b.secrets.Mask(writer), nil)
	if err != nil {
		return err
	}
	b.log = pipe.File
	for i := 0; err == nil && i < len(roles); i++ {
		b.all.Roles[roles[i].Name], err = b.supply(ctx, &roles[i])
	}
	if closeErr := pipe.Close(); err != nil {
		return explain(err, journal.Tail(context.WithoutCancel(ctx), s, logKey, 16<<10))
	} else if closeErr != nil {
		return closeErr
	}
	return store.PutJSON(ctx, s, folder.Supplies(b.node.Number), b.all)
}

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

func (b *builder) supply(ctx context.Context, role *plan.Role) (s Supplies, err error) {
	s.Inputs = map[string]text.Raw{}
	for _, in := range role.Inputs {
		locate := b.locate
		if in.URL != "" {
			locate = b.download
		}
		path, err := locate(ctx, "the input "+in.Name, in.Data)
		if s.Inputs[in.Name] = text.Raw(path); err != nil {
			return s, err
		}
	}
	if !b.plan.Engages(role) && role.Environment == (plan.Environment{}) {
		return s, nil
	}
	return (&workshop{builder: b, role: role}).equip(ctx, s)
}
