package workspace

import (
	"context"

	"github.com/sortie/sortie/internal/store/mirror"
)

// Unchanged lists what Tidy would remove, and changes nothing.
func (w InPlace) Unchanged(ctx context.Context) (mirror.Listing, error) {
	var was record
	found, err := w.read(ctx, givenName, &was)
	if err != nil || !found || w.IsTidy() {
		return mirror.Listing{}, err
	}
	all, _ := w.scanWithCaches()
	_, given, err := w.divideEnded(ctx, was, all)
	return given, err
}
