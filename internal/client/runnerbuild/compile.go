package runnerbuild

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	// Only the runner uses this module. The import makes `go install` fetch it, so that the compile needs no network.
	_ "golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

const mainPackage = "./cmd/sortie-runner"

// BuildFlags are go build's flags for the runner. Google's generated clients are most of the compile, and optimising
// them gains nothing. .goreleaser.yaml and .ci/run have the same flags, so that all share one build cache.
var BuildFlags = []string{"-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-gcflags=google.golang.org/...=-N -l -dwarf=false"}

func compile(ctx context.Context, arch string) ([]byte, error) {
	goTool, err := exec.LookPath("go")
	if err != nil {
		if goTool, err = exec.LookPath("/usr/local/go/bin/go"); err != nil {
			return nil, problem.Errorf(problem.CommandNotFound, "sortie needs Go once, to compile its runner for this host, and `go` is not on the PATH").
				WithFix("put the Go that built sortie on the PATH, or use a release, which has the runner built in")
		}
	}
	dir, err := os.MkdirTemp("", "sortie-runner-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	for name, data := range files() {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, goTool, slices.Concat([]string{"build"}, BuildFlags, []string{"-ldflags=-s -w", "-o", "runner", mainPackage})...)
	cmd.Dir = dir
	// The module cache that built the client has all that this needs, and go.sum pins it.
	cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, problem.Errorf(problem.RunnerBuildFailed, "could not compile sortie's runner (%v): %s", err, strings.Join(text.LastLines(string(output), 5), "; ")).
			WithFix("make sure that `go version` gives the Go that built sortie, or a newer one")
	}
	return os.ReadFile(filepath.Join(dir, "runner"))
}
