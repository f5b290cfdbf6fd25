package client

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/archive"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// publisher returns the target's backend if its platform pulls images itself, or else nil.
func (checked *Checked) publisher() backend.Publisher {
	if site, ok := checked.target.(*target.Site); ok {
		return site.Publisher()
	}
	return nil
}

func (checked *Checked) registries() backend.RegistryAccess {
	return kinds.Registries(checked.config.Options, shell.Current())
}

// publish puts an image where the platform can pull it, unless it is there.
func (c *Client) publish(ctx context.Context, checked *Checked, img plan.Image, source *image.Source) (_ plan.Image, err error) {
	publisher := checked.publisher()
	registry, builder := publisher.Services()
	scratch := filepath.Join(c.Home.Cache, "image-"+checked.Plan.ID)
	defer os.RemoveAll(scratch)
	switch err = os.MkdirAll(scratch, 0o700); {
	case err != nil:
	case publisher.CanPull(source.Registry, source.Public):
		img.Ref = source.Ref
	case source.Unbuilt:
		c.report.Say("building %s with %s, since this machine has no Podman or Docker", img.Given, builder)
		img.Ref, err = buildInCloud(ctx, checked, string(img.Data.Here), scratch)
		if problem.Has(err, problem.MachineLeft) { // after a Ctrl-C, errors are not shown
			c.warnAll(err, "")
		}
	default:
		c.report.Say("pushing the image %s to %s", img.Given, registry)
		to := image.Destination{Tag: checked.Plan.ID, Clouds: checked.registries()}
		if to.Repository, err = publisher.Repository(ctx); err == nil {
			img.Ref, err = source.Push(ctx, to, scratch)
		}
	}
	_, img.Digest, _ = strings.Cut(img.Ref, "@")
	img.Format, img.Data = plan.Registry, plan.Data{}
	return img, err
}

// buildInCloud builds a Dockerfile with the run's snapshot as its context.
func buildInCloud(ctx context.Context, checked *Checked, dockerfile, scratch string) (string, error) {
	s, p := checked.target.Store(), checked.Plan
	const name = ".sortie.Dockerfile" // it need not be in the snapshot
	recipe, err := os.ReadFile(dockerfile)
	if err != nil {
		return "", err
	}
	entries, err := snapshot.Manifest(ctx, s, p.Snapshot)
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return "", err
	}
	defer root.Close()
	tag := p.ID + "-" + snapshot.Hash(recipe)[:8]
	key := store.PartDir + "/" + snapshot.Hash([]byte(tag)) + "/context.tar.gz"
	defer func() { _ = s.Delete(context.WithoutCancel(ctx), key) }() // or gc does
	if err := cmp.Or(snapshot.Unpack(ctx, s, entries, root, time.Now()), root.WriteFile(name, recipe, 0o600), archive.Put(ctx, s, key, scratch, filepath.Dir(scratch))); err != nil {
		return "", err
	}
	return checked.publisher().Build(ctx, key, name, tag)
}
