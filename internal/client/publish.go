package client

import (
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
func (c *Checked) publisher() backend.Publisher {
	if site, isSite := c.connection.(*target.Site); isSite {
		return site.Publisher()
	}
	return nil
}

// pullsImagesAsNamed reports whether the target's platform takes images only from where they are.
func (c *Checked) pullsImagesAsNamed() bool {
	return c.Plan.Target.Traits.PlatformRunsImage && c.publisher() == nil
}

func (c *Checked) registries() backend.RegistryAccess {
	return kinds.Registries(c.target.Config.Options, shell.Current())
}

// publishImage puts an image where the platform can pull it, unless it is there. code is the context of a build.
func (s *stager) publishImage(
	ctx context.Context, img plan.Image, source *image.Source, code plan.Snapshot,
) (plan.Image, error) {
	scratch, err := s.makeImageScratch()
	if err != nil {
		return plan.Image{}, err
	}
	defer os.RemoveAll(scratch)

	publisher := s.checked.publisher()
	registry, builder := publisher.Services()
	switch {
	case publisher.CanPull(source.Registry, source.Public):
		img.Ref = source.Ref
	case source.Unbuilt:
		s.reporter.Say("building %s with %s, since this machine has no Podman or Docker", img.Given, builder)
		img.Ref, err = s.buildOnPlatform(ctx, string(img.Data.Here), code, scratch)
	default:
		s.reporter.Say("pushing the image %s to %s", img.Given, registry)
		img.Ref, err = s.pushImage(ctx, source, scratch)
	}
	if err != nil {
		return plan.Image{}, err
	}

	_, img.Digest, _ = strings.Cut(img.Ref, "@")
	img.Format = plan.Registry
	img.Data = plan.Data{}
	return img, nil
}

func (s *stager) pushImage(ctx context.Context, source *image.Source, scratch string) (ref string, err error) {
	repository, err := s.checked.publisher().Repository(ctx)
	if err != nil {
		return "", err
	}
	to := image.Destination{Repository: repository, Tag: s.checked.Plan.ID, Clouds: s.checked.registries()}
	return source.Push(ctx, to, scratch)
}

// contextDockerfile is the name that a Dockerfile gets in a build's context, since it need not be in the snapshot.
const contextDockerfile = ".sortie.Dockerfile"

// buildOnPlatform builds a Dockerfile with the run's code as its context, and returns the image's reference.
func (s *stager) buildOnPlatform(
	ctx context.Context, dockerfile string, code plan.Snapshot, scratch string,
) (string, error) {
	recipe, err := os.ReadFile(dockerfile)
	if err != nil {
		return "", err
	}
	st := s.connection.Store()
	if err := writeBuildContext(ctx, st, code, recipe, scratch); err != nil {
		return "", err
	}

	tag := s.checked.Plan.ID + "-" + snapshot.Hash(recipe)[:8]
	key := store.PartDir + "/" + snapshot.Hash([]byte(tag)) + "/context.tar.gz"
	defer func() { _ = st.Delete(context.WithoutCancel(ctx), key) }() // If this fails, gc deletes it.
	if err := archive.Put(ctx, st, key, scratch, filepath.Dir(scratch)); err != nil {
		return "", err
	}

	ref, err := s.checked.publisher().Build(ctx, key, contextDockerfile, tag)
	if problem.Has(err, problem.MachineLeft) {
		warnAll(s.reporter, err) // After a Ctrl-C, errors are not shown.
	}
	return ref, err
}

// writeBuildContext fills a folder with a snapshot and a Dockerfile.
func writeBuildContext(ctx context.Context, st store.Store, code plan.Snapshot, recipe []byte, folder string) error {
	entries, err := snapshot.Manifest(ctx, st, code)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()

	if err := snapshot.Unpack(ctx, st, entries, root, time.Now()); err != nil {
		return err
	}
	return root.WriteFile(contextDockerfile, recipe, 0o600)
}
