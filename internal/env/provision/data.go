package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/input"
)

// locate returns the path of some data, which it assembles if it was sent.
func (b *roleBuilder) locate(ctx context.Context, name string, data plan.Data) (string, error) {
	if data.There != "" {
		path, err := b.expand(data.There)
		if err != nil {
			return "", err
		}
		_, err = os.Stat(path)
		return path, err
	}

	folder, err := b.get(ctx, cache.Recipe{
		Kind:   cache.Inputs,
		Key:    data.Tree,
		Name:   name,
		Usable: func(dir string) bool { return input.IsIntact(ctx, b.cache.Store, data.Tree, dir) },
		Build: func(dir string) error {
			err := b.assemble(ctx, data.Tree, dir)
			if errors.Is(err, os.ErrNotExist) {
				return problem.Errorf(problem.FileNotFound, "%s is no longer whole in the cache: %w", name, err).
					WithFix("submit the job again with `sortie run`, which sends what is missing")
			}
			return err
		},
	})
	return filepath.Join(folder, string(data.File)), err
}

// assemble lays out a tree that was sent. A machine that lasts for one run first gets it from the bucket.
func (b *builder) assemble(ctx context.Context, tree, dir string) error {
	if b.plan.Target.Traits.DiskDiesWithRun {
		if err := input.Copy(ctx, b.cache.Store, b.store, tree); err != nil {
			return err
		}
	}
	return input.Assemble(ctx, b.cache.Store, tree, dir)
}

// InputEnviron returns the variables with which a role's inputs are read from buckets: a host's, and some of the job's.
func InputEnviron(host shell.Environ, role *plan.Role, secrets shell.Environ) shell.Environ {
	ofJob := host.With(secrets).WithEnvs(role.Setup.Envs)
	return host.With(ofJob.Only(stores.JobVariables...))
}

// download returns the path of a copy of what is at a bucket's address now.
// It uses the target's own credentials, unless the job has some.
func (b *roleBuilder) download(ctx context.Context, name string, data plan.Data) (string, error) {
	secrets := b.secrets.Of(b.role)
	host, err := HostEnviron(ctx, b.base.With(secrets), b.plan, &plan.Role{}, b.scratch)
	if err != nil {
		return "", err
	}
	env := InputEnviron(host, b.role, secrets)
	found, err := stores.ListInput(ctx, data.URL, stores.Access{Options: b.plan.Target.Options, Env: env})
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, problem.First(err))
	}

	folder, err := b.get(ctx, cache.Recipe{
		Kind:   cache.Inputs,
		Key:    cache.Key(data.URL, found.Stamp),
		Name:   name,
		Quiet:  true,
		Usable: cache.IsUnwritten,
		Build: func(dir string) error {
			b.say("downloading %s from %s", name, data.URL)
			if err := found.Download(ctx, dir); err != nil {
				return err
			}
			return input.MarkChecked(dir)
		},
	})
	return filepath.Join(folder, found.File), err
}
