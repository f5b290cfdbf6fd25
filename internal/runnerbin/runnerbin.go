// Package runnerbin makes the runner for a remote host, by compiling the source
// that the client carries with the user's own Go.
package runnerbin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	source "github.com/sortie/sortie/internal"
	"github.com/sortie/sortie/internal/atomicfile"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/text"
)

const (
	module      = "github.com/sortie/sortie"
	mainPackage = "./internal/runner/standalone"
)

// dependencies are the modules that the runner imports. They have none of their
// own, so the module cache that built the client can build it with no network.
var dependencies = []string{"github.com/klauspost/compress", "golang.org/x/sync", "golang.org/x/sys"}

// A Builder implements remote.Runner.
type Builder struct {
	CacheDir string
	// Announce is called before a compile, which takes a while.
	Announce func(arch string)
}

// files returns the runner as a module, with the very versions that the client was built with.
var files = sync.OnceValue(func() map[string][]byte {
	all := map[string][]byte{"go.mod": []byte("module " + module + "\n\ngo 1.26.0\n\n")}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if slices.Contains(dependencies, dep.Path) {
				all["go.mod"] = fmt.Appendf(all["go.mod"], "require %s %s\n", dep.Path, dep.Version)
				if dep.Sum != "" {
					all["go.sum"] = fmt.Appendf(all["go.sum"], "%s %s %s\n", dep.Path, dep.Version, dep.Sum)
				}
			}
		}
	}
	_ = fs.WalkDir(source.RunnerSource, ".", func(name string, entry fs.DirEntry, _ error) error { // embedded files cannot fail
		if !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
			data, _ := source.RunnerSource.ReadFile(name)
			all["internal/"+name] = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
		return nil
	})
	return all
})

var hash = sync.OnceValue(func() string {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files())) {
		fmt.Fprintf(h, "%s\x00%d\x00%s", name, len(files()[name]), files()[name])
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8])
})

// Hash identifies the runner's source and dependencies.
func (Builder) Hash() string { return hash() }

// Binary returns the runner for Linux on arch, compiling it the first time.
func (b Builder) Binary(ctx context.Context, arch string) ([]byte, error) {
	if arch != "amd64" && arch != "arm64" {
		return nil, fmt.Errorf("there is no runner for %q", arch)
	}
	cached := filepath.Join(b.CacheDir, "runner-"+hash()+"-"+arch)
	if binary, err := os.ReadFile(cached); err == nil {
		return binary, nil
	}
	b.Announce(arch)
	binary, err := compile(ctx, arch)
	if err == nil {
		_ = atomicfile.Write(cached, bytes.NewReader(binary), 0o600) // or it is compiled again next time
	}
	return binary, err
}

func compile(ctx context.Context, arch string) ([]byte, error) {
	goTool, err := exec.LookPath("go")
	if err != nil {
		if goTool, err = exec.LookPath("/usr/local/go/bin/go"); err != nil {
			return nil, problem.Errorf("command-not-found", "sortie needs Go once, to compile its runner for this host, and `go` is not on the PATH").
				WithFix("put the Go that built sortie on the PATH")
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
	cmd := exec.CommandContext(ctx, goTool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "runner", mainPackage)
	cmd.Dir = dir
	// go.sum pins the dependencies' code; only their go.mod files' sums are filled in, from the cache.
	cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0",
		"GOFLAGS=-mod=mod", "GOWORK=off", "GONOSUMDB="+strings.Join(dependencies, ","))
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, problem.Errorf("runner-build-failed", "could not compile sortie's runner (%v): %s", err, strings.Join(text.LastLines(string(output), 5), "; ")).
			WithFix("make sure that `go version` gives the Go that built sortie, or a newer one")
	}
	return os.ReadFile(filepath.Join(dir, "runner"))
}
