package image

import (
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sortie/sortie/internal/cloud/google"
)

// Keychain logs in to Google's registries as the client's own account, and to others as Docker would.
type Keychain struct{ *google.Client }

// Resolve implements authn.Keychain.
func (k Keychain) Resolve(registry authn.Resource) (authn.Authenticator, error) {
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
