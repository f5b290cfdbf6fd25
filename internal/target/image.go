package target

import (
	"context"
	"net/http"
	"time"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/env/provision"
	"github.com/sortie/sortie/internal/store/cache"
)

// An ImageQuery asks how an image can get to a target.
type ImageQuery struct {
	Engine, Digest string
	// Ref, if set, is where anyone can pull it from.
	Ref string
}

// An ImageAnswer says whether the target has the image, and if not, whether it can reach its registry.
type ImageAnswer struct{ Cached, Reachable bool }

// FindImage implements Target.
func (s *Site) FindImage(ctx context.Context, q ImageQuery) (ImageAnswer, error) {
	// Such a machine is new each time, and reaches what anyone can.
	if s.config.Traits.MachinePerNode {
		return ImageAnswer{Reachable: q.Ref != "" && !s.config.Traits.IsOffline}, nil
	}
	// Podman and Docker keep images where sortie does not see them go, so for those the source is always provided.
	key := provision.ImageKey(q.Engine, q.Digest)
	if container.RunsFiles(q.Engine) && cache.IsReady(ctx, s.cache, cache.Images, key) {
		return ImageAnswer{Cached: true}, nil
	}
	if q.Ref == "" {
		return ImageAnswer{}, nil
	}

	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, container.RegistryURL(q.Ref), nil)
	if err != nil {
		return ImageAnswer{}, err
	}
	return ImageAnswer{Reachable: isAnsweredByRegistry(request)}, nil
}

// isAnsweredByRegistry tells a registry from silence, and from a proxy's own page.
func isAnsweredByRegistry(request *http.Request) bool {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	namesVersion := response.Header.Get("Docker-Distribution-Api-Version") != ""
	return namesVersion || response.StatusCode == http.StatusUnauthorized
}
