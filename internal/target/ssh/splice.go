package ssh

import (
	"context"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/target"
)

// A remoteCache is the cache at the other end of a Client. It implements input.Splicer.
type remoteCache struct{ remoteStore }

func splicerOf(site *target.Site) input.DirSplicer {
	_, cache := site.Dirs()
	return input.DirSplicer{Cache: cache}
}

func (c remoteCache) Versions(ctx context.Context, paths []text.Raw) ([]string, error) {
	return callJSON[[]string](ctx, c.client, "/input/versions", paths)
}

var serveVersions = method(func(site *target.Site, ctx context.Context, paths []text.Raw) ([]string, error) {
	return splicerOf(site).Versions(ctx, paths)
})

func (c remoteCache) Pieces(ctx context.Context, blob string) ([]input.Piece, error) {
	return callJSON[[]input.Piece](ctx, c.client, "/input/pieces", blob)
}

var servePieces = method(func(site *target.Site, ctx context.Context, blob string) ([]input.Piece, error) {
	return splicerOf(site).Pieces(ctx, blob)
})

func (c remoteCache) Splice(ctx context.Context, r input.Recipe) error {
	_, err := callJSON[any](ctx, c.client, "/input/splice", r)
	return err
}

var serveSplice = method(func(site *target.Site, ctx context.Context, r input.Recipe) (any, error) {
	return nil, splicerOf(site).Splice(ctx, r)
})
