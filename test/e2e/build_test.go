//go:build e2e && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// coldBuild returns the CPU time that the client in a folder takes to build from an empty cache, with no flags.
func coldBuild(b *testing.B, source string) time.Duration {
	mustTool(b, source, nil, "go", "mod", "download")
	scratch := b.TempDir()
	build := exec.Command("go", "build", "-o", filepath.Join(scratch, "sortie"), "./cmd/sortie")
	build.Dir = source
	build.Env = append(os.Environ(), "GOCACHE="+filepath.Join(scratch, "cache"), "GOFLAGS=", "GOGC=", "CGO_ENABLED=")
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return build.ProcessState.UserTime() + build.ProcessState.SystemTime()
}

// BenchmarkColdBuild compares the first build with that of the release that had Google's generated clients.
func BenchmarkColdBuild(b *testing.B) {
	old := sourceOf(b, formatOne)
	var own, peer time.Duration
	for b.Loop() {
		own += coldBuild(b, "../..")
		peer += coldBuild(b, old)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(own.Seconds()/float64(b.N), "CPU-s")
	b.ReportMetric(peer.Seconds()/float64(b.N), "peer-CPU-s")
	b.ReportMetric(own.Seconds()/peer.Seconds(), "x-"+formatOne)
}
