package image

import (
	"context"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Clouds is the way to the registries of the clouds that sortie knows.
type Clouds interface {
	Routed() http.RoundTripper
	Login(registry string) (user, password string, ok bool)
}

// keychain logs in to a cloud's registry as the user's own account there, and to others as Docker would.
type keychain struct{ clouds Clouds }

func (k keychain) Resolve(registry authn.Resource) (authn.Authenticator, error) {
	if user, password, ok := k.clouds.Login(registry.RegistryStr()); ok {
		return &authn.Basic{Username: user, Password: password}, nil
	}
	return authn.DefaultKeychain.Resolve(registry)
}

// A Destination is where an image is pushed.
type Destination struct {
	Repository string
	// Tag should be new, so that gc sees an image that was there already as just used.
	Tag    string
	Clouds Clouds
}

// Push sends the layers that a repository lacks, and returns the image's name there, by digest. scratch is a folder.
func (s *Source) Push(ctx context.Context, to Destination, scratch string) (string, error) {
	content, err := s.open(ctx, scratch)
	if err != nil {
		return "", err
	}
	digest, err := content.Digest()
	if err != nil {
		return "", err
	}
	tagged, err := name.NewTag(to.Repository + ":" + to.Tag + "-" + digest.Hex[:8])
	if err != nil {
		return "", pushFailed(to, err)
	}
	err = remote.Write(tagged, content,
		remote.WithContext(ctx),
		remote.WithTransport(to.Clouds.Routed()),
		remote.WithAuthFromKeychain(keychain{to.Clouds}))
	if err != nil {
		return "", pushFailed(to, err)
	}
	return to.Repository + "@" + digest.String(), nil
}

func pushFailed(to Destination, err error) error {
	return problem.Errorf(problem.ImagePullFailed, "cannot push the image to %s: %w", to.Repository, err).
		WithFix("try again; the layers that have arrived are not sent twice")
}
