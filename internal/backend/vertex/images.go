package vertex

import (
	"context"
	"fmt"
	"strings"
	"time"

	artifactregistry "google.golang.org/api/artifactregistry/v1"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// RepositoryID names sortie's repository in Artifact Registry.
const RepositoryID = "sortie"

// repositoryName returns that repository's name in Google's API.
func (b *Backend) repositoryName() string { return b.parent() + "/repositories/" + RepositoryID }

// imagePackage is this root's own in the repository, so that its gc cannot touch a colleague's images.
func (b *Backend) imagePackage() string { return "image-" + google.RootID(b.Store.Address()) }

// ImageName returns the name, with no tag, of the images that are pushed for this root.
func (b *Backend) ImageName() string {
	return fmt.Sprintf("%s-docker.pkg.dev/%s/%s/%s", b.Region, strings.ReplaceAll(b.Project.ID, ":", "/"), RepositoryID, b.imagePackage())
}

// Repositories returns the client of Artifact Registry.
func (b *Backend) Repositories() *artifactregistry.ProjectsLocationsRepositoriesService {
	return google.Open(b.Project.Client, artifactregistry.NewService).Projects.Locations.Repositories
}

// A PushedImage is one that sortie has put in the repository.
type PushedImage struct {
	Digest  string
	Size    int64
	Updated time.Time
}

// PushedImages lists this root's images.
func (b *Backend) PushedImages(ctx context.Context) (images []PushedImage, err error) {
	err = b.Repositories().DockerImages.List(b.repositoryName()).Pages(ctx, func(page *artifactregistry.ListDockerImagesResponse) error {
		for _, found := range page.DockerImages {
			digest, isOurs := strings.CutPrefix(found.Uri, b.ImageName()+"@")
			if !isOurs {
				continue
			}
			updated, err := time.Parse(time.RFC3339, found.UpdateTime)
			if err != nil {
				return fmt.Errorf("reading the age of %s: %w", found.Uri, err)
			}
			images = append(images, PushedImage{digest, found.ImageSizeBytes, updated})
		}
		return nil
	})
	err = b.Project.Explain(err, "list the images in Artifact Registry")
	// Whoever can push an image can list it, so these answers mean that none was pushed.
	if google.IsMissing(err) || problem.Has(err, problem.CloudAPIDisabled) || problem.Has(err, problem.CloudPermissionDenied) {
		return nil, nil
	}
	return images, err
}

// DeleteImage starts to delete one of them, with its tags.
func (b *Backend) DeleteImage(ctx context.Context, digest string) error {
	name := b.repositoryName() + "/packages/" + b.imagePackage() + "/versions/" + digest
	_, err := b.Repositories().Packages.Versions.Delete(name).Force(true).Context(ctx).Do()
	if google.IsMissing(err) {
		return nil
	}
	return b.Project.Explain(err, "delete an image from Artifact Registry")
}

// Leftovers implements backend.Hoarder. They are the images that were pushed for runs that have since been removed.
func (b *Backend) Leftovers(ctx context.Context, plans []*plan.Plan) ([]backend.Leftover, error) {
	needed := map[string]bool{}
	for _, p := range plans {
		for _, role := range p.Roles {
			if role.Image != nil {
				needed[role.Image.Digest] = true
			}
		}
	}
	images, err := b.PushedImages(ctx)
	if err != nil {
		return nil, err
	}
	var leftovers []backend.Leftover
	for _, image := range images {
		if needed[image.Digest] {
			continue
		}
		remove := func(ctx context.Context) error { return b.DeleteImage(ctx, image.Digest) }
		leftovers = append(leftovers, backend.Leftover{Size: image.Size, Modified: image.Updated, Delete: remove})
	}
	return leftovers, nil
}
