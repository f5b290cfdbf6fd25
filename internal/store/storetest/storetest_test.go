package storetest

import (
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mem"
)

// A new store must be able to pass with none of the optional interfaces.
func TestTheSuiteAsksForNoMoreThanAStore(t *testing.T) {
	type plain struct{ store.Store }
	Run(t, func(*testing.T) store.Store { return plain{Store: &mem.Store{}} })
}
