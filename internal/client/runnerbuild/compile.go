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

// BuildFlags are go build's flags for the runner. .goreleaser.yaml and .ci/common have the same, so that all share one build cache.
var BuildFlags = []string{"-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false"}

// findGo returns the path of the go command.
func findGo() (string, error) {
	for _, name := range []string{"go", "/usr/local/go/bin/go"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", problem.Errorf(problem.CommandNotFound, "sortie needs Go once, to compile its runner for this host, and `go` is not on the PATH").
		WithFix("put the Go that built sortie on the PATH, or use a release, which has the runner built in")
}

// writeSource writes the runner's module into a folder.
func writeSource(dir string) error {
	for name, data := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func compile(ctx context.Context, arch string, progress func(begun, total int)) ([]byte, error) {
	goTool, err := findGo()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sortie-runner-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := writeSource(dir); err != nil {
		return nil, err
	}

	goCommand := func(verb string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, goTool, slices.Concat([]string{verb}, BuildFlags, args, []string{mainPackage})...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0")
		// The module cache that built the client has all that this needs, and go.sum pins it.
		cmd.Env = append(cmd.Env, "GOFLAGS=-mod=readonly", "GOWORK=off")
		return cmd
	}
	// If this fails, so does the build, with a better message.
	stale, _ := goCommand("list", "-deps", "-f", "{{if .Stale}}{{.ImportPath}}{{end}}").Output()

	// The runner is sent to every target, and the usual padding between its functions is 1.5% of it.
	build := goCommand("build", "-v", "-ldflags=-s -w -funcalign=4", "-o", "runner")
	output, err := build.StderrPipe()
	if err == nil {
		err = build.Start()
	}
	if err != nil {
		return nil, err
	}
	said := followCompile(output, strings.Fields(string(stale)), progress)
	if err := build.Wait(); err != nil {
		said = strings.Join(text.LastLines(said, 5), "; ")
		return nil, problem.Errorf(problem.RunnerBuildFailed, "could not compile sortie's runner (%w): %s", err, said).
			WithFix("make sure that `go version` gives the Go that built sortie, or a newer one")
	}
	return os.ReadFile(filepath.Join(dir, "runner"))
}
