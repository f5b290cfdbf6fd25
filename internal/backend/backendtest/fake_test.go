package backendtest

import (
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/storetest"
)

func TestFakeConforms(t *testing.T) {
	for name, traits := range map[string]plan.Traits{
		"host":  {},
		"cloud": {DiskDiesWithRun: true},
		"fleet": {DiskDiesWithRun: true, MachinesLinger: true},
	} {
		t.Run(name, func(t *testing.T) {
			fake := &Fake{Store: dir.Store(t.TempDir())}
			if traits.DiskDiesWithRun {
				fake.Store = &mem.Store{}
			}
			fake.OnSubmit = func(id string) {
				if len(fake.Jobs(id)) == 1 { // A second job loses the claim.
					fake.Start(t, id)
					fake.Print(t, id, "ran\n")
				}
			}
			b := fake.Kind(backend.Kind{Traits: traits}).Open(backend.Config{}, fake.Store, nil)
			Run(t, Faulty(b, &storetest.Injector{}), fake.Store, plan.Plan{})
		})
	}
}
