// Package registry gets images to where Vertex AI can pull them. Only the user's machine needs it, so the runner does not link it.
package registry

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	artifactregistry "google.golang.org/api/artifactregistry/v1"

	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/image"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// A Repository is sortie's own in a project's Artifact Registry, for the images that Vertex AI cannot pull from where they are.
type Repository struct {
	*vertex.Backend
	// Target holds the target's settings.
	Target plan.Google
}

func (r Repository) find(ctx context.Context) error {
	_, err := r.Repositories().Get(r.Repository()).Context(ctx).Do()
	return err
}

func (r Repository) location(region string) string {
	return "projects/" + r.Project.ID + "/locations/" + region
}

// Check finds what would keep an image from the repository. It changes nothing.
func (r Repository) Check(ctx context.Context, s *image.Source) (problems problem.List) {
	wanted := []string{"artifactregistry.repositories.uploadArtifacts"}
	if err := r.find(ctx); google.IsMissing(err) {
		wanted = append(wanted, "artifactregistry.repositories.create")
	} else {
		problems = google.Required(err, r.Project.ID, "Artifact Registry")
	}
	if s.Unbuilt {
		wanted = append(wanted, "cloudbuild.builds.create", "cloudbuild.builds.get")
		problems.Add(r.checkBuild(ctx)...)
	}
	return append(problems, r.Project.CheckCaller(ctx, wanted...)...)
}

func (r Repository) ensure(ctx context.Context) error {
	err := r.find(ctx)
	if google.IsMissing(err) {
		_, err = r.Repositories().Create(r.location(r.Region), &artifactregistry.Repository{Format: "DOCKER"}).RepositoryId(vertex.RepositoryID).Context(ctx).Do()
		if err == nil || google.IsTaken(err) {
			backoff.Until(ctx, 2*time.Minute, func() bool { err = r.find(ctx); return !google.IsMissing(err) })
		}
	}
	return r.Project.Explain(err, "make the repository "+vertex.RepositoryID+" in Artifact Registry")
}

// Push sends the layers that the repository lacks, and returns the image's name there, by digest. scratch is a folder.
// The tag should be new, so that gc sees an image that was there already as just used.
func (r Repository) Push(ctx context.Context, s *image.Source, tag, scratch string) (string, error) {
	if err := r.ensure(ctx); err != nil {
		return "", err
	}
	content, err := s.Open(ctx, scratch)
	if err != nil {
		return "", err
	}
	digest, err := content.Digest()
	if err != nil {
		return "", err
	}
	tagged, err := name.NewTag(r.ImageName() + ":" + tag + "-" + digest.Hex[:8])
	if err == nil {
		err = remote.Write(tagged, content, remote.WithContext(ctx), remote.WithTransport(r.Project.Routed()), remote.WithAuthFromKeychain(image.Keychain{Client: r.Project.Client}))
	}
	if err != nil {
		return "", problem.Errorf(problem.ImagePullFailed, "cannot push the image to %s: %v", r.ImageName(), err).WithFix("try again; the layers that have arrived are not sent twice")
	}
	return r.ImageName() + "@" + digest.String(), nil
}
