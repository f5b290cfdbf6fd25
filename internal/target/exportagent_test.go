package target

import (
	"context"
	"net/http"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/run"
)

// OnDetach calls start in place of starting an agent's process.
func (s *Site) OnDetach(start func(id string, host backend.Host)) {
	s.detachAgent = func(_ context.Context, host backend.Host, folder run.Folder, _ string) error {
		start(string(folder), host)
		return nil
	}
}

// PostThrough sends the site's notices through a transport.
func (s *Site) PostThrough(transport http.RoundTripper) {
	s.transportFor = func(map[string]string) http.RoundTripper { return transport }
}
