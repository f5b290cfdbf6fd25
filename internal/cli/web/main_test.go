//go:build unix && !(e2e && linux)

package web

import (
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
)

func TestMain(m *testing.M) { backendtest.Main(m) }
