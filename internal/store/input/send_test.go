package input

import (
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

func TestALongUploadShowsLife(t *testing.T) {
	cache := dir.Store(t.TempDir())
	stop := showLife(t.Context(), cache, time.Millisecond)
	var exists bool
	backoff.Until(t.Context(), time.Minute, func() bool {
		exists, _ = store.Exists(t.Context(), cache, BlobDir+"/"+Sending)
		return exists
	})
	stop()
	if !exists {
		t.Error("there is no sign of it")
	}
}
