//go:build unix

package proc_test

import (
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/backend/proc"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/dir"
)

func TestMain(m *testing.M) { backendtest.Main(m) }

func TestConformance(t *testing.T) {
	s := dir.Store(t.TempDir())
	backendtest.Run(t, proc.Backend{Store: s, Host: &backend.Host{Env: shell.Current()}}, s, plan.Plan{Target: plan.Target{Kind: proc.Local.Name, Traits: proc.Local.Traits}})
}
