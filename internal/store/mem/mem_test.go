package mem_test

import (
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return &mem.Store{} })
}
