package vertex

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

// repositoryID names sortie's repository in Artifact Registry.
const repositoryID = "sortie"

// repositoryName returns that repository's name in Google's API.
func (b *Backend) repositoryName() string { return b.parent() + "/repositories/" + repositoryID }

// imagePackage is this root's own in the repository, so that its gc cannot touch a colleague's images.
func (b *Backend) imagePackage() string { return "image-" + google.RootID(b.Store.Address()) }

// imageName returns the name, with no tag, of the images that are pushed for this root.
func (b *Backend) imageName() string {
	project := strings.ReplaceAll(b.Project.ID, ":", "/") // The id of an old project can start with a domain.
	return fmt.Sprintf("%s-docker.pkg.dev/%s/%s/%s", b.Region, project, repositoryID, b.imagePackage())
}

func (b *Backend) findRepository(ctx context.Context) error {
	return b.Project.API.ProbeRepository(ctx, b.repositoryName())
}

// Services implements backend.Publisher.
func (*Backend) Services() (registry, builder string) { return "Artifact Registry", "Cloud Build" }

// CanPull implements backend.Publisher.
func (*Backend) CanPull(registry string, isPublic bool) bool {
	return google.IsOwnHost(registry) || isPublic && registry == dockerHub
}

// dockerHub is the registry of an image whose name has none.
const dockerHub = "index.docker.io"

// CheckPush implements backend.Publisher.
func (b *Backend) CheckPush(ctx context.Context) problem.List {
	var problems problem.List
	wanted := []string{"artifactregistry.repositories.uploadArtifacts"}
	if err := b.findRepository(ctx); google.IsMissing(err) {
		wanted = append(wanted, "artifactregistry.repositories.create")
	} else {
		problems = google.Required(err, b.Project.ID, "Artifact Registry")
	}
	return append(problems, b.Project.CheckCaller(ctx, wanted...)...)
}

// Repository implements backend.Publisher.
func (b *Backend) Repository(ctx context.Context) (string, error) {
	return b.imageName(), b.ensureRepository(ctx)
}

func (b *Backend) ensureRepository(ctx context.Context) error {
	err := b.findRepository(ctx)
	if google.IsMissing(err) {
		err = b.createRepository(ctx)
	}
	return b.Project.Explain(err, "make the repository "+repositoryID+" in Artifact Registry")
}

// createRepository returns once the repository can be found, whoever has made it.
func (b *Backend) createRepository(ctx context.Context) error {
	err := b.Project.API.CreateRepository(ctx, b.parent(), repositoryID, &api.Repository{Format: "DOCKER"})
	if err != nil && !google.IsTaken(err) {
		return err
	}
	backoff.Until(ctx, 2*time.Minute, func() bool {
		err = b.findRepository(ctx)
		return !google.IsMissing(err)
	})
	return err
}
