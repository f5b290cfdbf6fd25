package image

import (
	"context"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	artifactregistry "google.golang.org/api/artifactregistry/v1"

	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/google"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
)

// keychain logs in to Google's registries as the client's own account, and to others as Docker would.
type keychain struct{ *google.Client }

func (k keychain) Resolve(registry authn.Resource) (authn.Authenticator, error) {
	if google.IsOwnHost(registry.RegistryStr()) {
		if token, err := k.Token(); err == nil {
			return &authn.Basic{Username: "oauth2accesstoken", Password: token}, nil
		}
	}
	return authn.DefaultKeychain.Resolve(registry)
}

// VertexCanPull reports whether an image is in one of the registries that Vertex AI reads.
func (s *Source) VertexCanPull() bool {
	ref, err := name.ParseReference(s.Ref)
	return err == nil && (google.IsOwnHost(ref.Context().RegistryStr()) || s.Public && ref.Context().RegistryStr() == name.DefaultRegistry)
}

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
func (r Repository) Check(ctx context.Context, s *Source) (problems problem.List) {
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
func (r Repository) Push(ctx context.Context, s *Source, tag, scratch string) (string, error) {
	if err := r.ensure(ctx); err != nil {
		return "", err
	}
	image, err := s.open(ctx, scratch)
	if err != nil {
		return "", err
	}
	digest, err := image.Digest()
	if err != nil {
		return "", err
	}
	tagged, err := name.NewTag(r.ImageName() + ":" + tag + "-" + digest.Hex[:8])
	if err == nil {
		err = remote.Write(tagged, image, remote.WithContext(ctx), remote.WithTransport(r.Project.Routed()), remote.WithAuthFromKeychain(keychain{r.Project.Client}))
	}
	if err != nil {
		return "", problem.Errorf("image-pull-failed", "cannot push the image to %s: %v", r.ImageName(), err).WithFix("try again; the layers that have arrived are not sent twice")
	}
	return r.ImageName() + "@" + digest.String(), nil
}
