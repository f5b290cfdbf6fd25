package dir

import (
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return Store(t.TempDir()) })
}
