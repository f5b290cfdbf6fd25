package vertex

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// Leftovers implements backend.LeftoverLister. They are the images that were pushed for runs that have since been removed.
func (b *Backend) Leftovers(ctx context.Context, plans []*plan.Plan) ([]backend.Leftover, error) {
	images, err := b.listImages(ctx)
	if err != nil {
		return nil, err
	}
	needed := digestsOf(plans)

	var leftovers []backend.Leftover
	for _, image := range images {
		digest, isOurs := strings.CutPrefix(image.URI, b.imageName()+"@")
		if !isOurs || needed[digest] {
			continue
		}
		updated, err := time.Parse(time.RFC3339, image.UpdateTime)
		if err != nil {
			return nil, fmt.Errorf("reading the age of %s: %w", image.URI, err)
		}
		leftovers = append(leftovers, backend.Leftover{
			Size:     image.ImageSizeBytes,
			Modified: updated,
			Delete:   func(ctx context.Context) error { return b.deleteImage(ctx, digest) },
		})
	}
	return leftovers, nil
}

// digestsOf returns those of the images that some plans name.
func digestsOf(plans []*plan.Plan) map[string]bool {
	digests := map[string]bool{}
	for _, p := range plans {
		for _, role := range p.Roles {
			if role.Image != nil {
				digests[role.Image.Digest] = true
			}
		}
	}
	return digests
}

// listImages returns all those in the repository, whichever root they were pushed for.
func (b *Backend) listImages(ctx context.Context) ([]api.DockerImage, error) {
	images, err := b.Project.API.ListDockerImages(ctx, b.repositoryName())
	err = b.Project.Explain(err, "list the images in Artifact Registry")
	// Whoever can push an image can list it, so these answers mean that none was pushed.
	if google.IsMissing(err) || problem.Has(err, problem.CloudAPIDisabled) || problem.Has(err, problem.CloudPermissionDenied) {
		return nil, nil
	}
	return images, err
}

// deleteImage starts to delete one of this root's images, with its tags.
func (b *Backend) deleteImage(ctx context.Context, digest string) error {
	err := b.Project.API.DeleteImageVersion(ctx, b.repositoryName()+"/packages/"+b.imagePackage()+"/versions/"+digest)
	if google.IsMissing(err) {
		return nil
	}
	return b.Project.Explain(err, "delete an image from Artifact Registry")
}
