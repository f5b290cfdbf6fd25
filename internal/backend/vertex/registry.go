package vertex

import (
	"context"
	"time"

	artifactregistry "google.golang.org/api/artifactregistry/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

func (b *Backend) findRepository(ctx context.Context) error {
	_, err := b.Repositories().Get(b.repositoryName()).Context(ctx).Do()
	return err
}

func (b *Backend) location(region string) string {
	return "projects/" + b.Project.ID + "/locations/" + region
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
func (b *Backend) CheckPush(ctx context.Context) (problems problem.List) {
	wanted := []string{"artifactregistry.repositories.uploadArtifacts"}
	if err := b.findRepository(ctx); google.IsMissing(err) {
		wanted = append(wanted, "artifactregistry.repositories.create")
	} else {
		problems = google.Required(err, b.Project.ID, "Artifact Registry")
	}
	return append(problems, b.Project.CheckCaller(ctx, wanted...)...)
}

// CheckBuild implements backend.Publisher.
func (b *Backend) CheckBuild(ctx context.Context) problem.List {
	return append(b.checkBuild(ctx), b.Project.CheckCaller(ctx, "cloudbuild.builds.create", "cloudbuild.builds.get")...)
}

func (b *Backend) ensureRepository(ctx context.Context) error {
	err := b.findRepository(ctx)
	if google.IsMissing(err) {
		_, err = b.Repositories().Create(b.location(b.Region), &artifactregistry.Repository{Format: "DOCKER"}).RepositoryId(RepositoryID).Context(ctx).Do()
		if err == nil || google.IsTaken(err) {
			backoff.Until(ctx, 2*time.Minute, func() bool { err = b.findRepository(ctx); return !google.IsMissing(err) })
		}
	}
	return b.Project.Explain(err, "make the repository "+RepositoryID+" in Artifact Registry")
}

// Repository implements backend.Publisher.
func (b *Backend) Repository(ctx context.Context) (string, error) {
	return b.ImageName(), b.ensureRepository(ctx)
}
