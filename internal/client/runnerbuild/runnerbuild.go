// Package runnerbuild provides the runner for a remote host. A release has it built in.
// Any other build compiles the source that the client carries, with the user's own Go.
package runnerbuild

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/safefile"
)

// architectures are those that there is a runner for.
var architectures = []string{"amd64", "arm64"}

// A Builder implements ssh.Runner.
type Builder struct {
	CacheDir string
	// Announce is called before a compile, which takes a while.
	Announce func(arch string)
	// Progress, if set, is called as the compile begins each of its packages.
	Progress func(begun, total int)
}

// files yields the runner as a module, with the very versions that the client was built with.
// Every command that reaches a host hashes them, so they share one buffer, which is valid until the next.
func files(yield func(name string, data []byte) bool) {
	var buffer bytes.Buffer
	// Embedded files cannot fail.
	_ = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, _ := source.Open(name)
		buffer.Reset()
		_, _ = buffer.ReadFrom(file)
		data := buffer.Bytes()
		if bytes.ContainsRune(data, '\r') { // Git on Windows may have added them.
			data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
		if !yield(name, data) {
			return fs.SkipAll
		}
		return nil
	})
}

var hash = sync.OnceValue(func() string {
	if packed, err := builtIn.ReadFile(packedHash); err == nil {
		return string(packed)
	}
	h := sha256.New()
	for name, data := range files {
		fmt.Fprintf(h, "%s\x00%d\x00", name, len(data))
		h.Write(data)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8])
})

// Hash identifies the runner's source and dependencies.
func (Builder) Hash() string { return hash() }

func fileName(arch string) string { return "runner-" + hash() + "-" + arch }

// Binary returns the runner for Linux on arch. Unless it is built in, it is compiled the first time.
func (b Builder) Binary(ctx context.Context, arch string) ([]byte, error) {
	if !slices.Contains(architectures, arch) {
		return nil, fmt.Errorf("there is no runner for %q", arch)
	}
	if binary, err := unpack(builtIn, arch); !errors.Is(err, fs.ErrNotExist) {
		return binary, err
	}
	cached := filepath.Join(b.CacheDir, fileName(arch))
	if binary, err := os.ReadFile(cached); err == nil {
		return binary, nil
	}
	b.Announce(arch)
	binary, err := compile(ctx, arch, b.Progress)
	if err == nil {
		_ = safefile.Write(cached, bytes.NewReader(binary), 0o600) // or it is compiled again next time
	}
	return binary, err
}
