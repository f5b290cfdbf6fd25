package runnerbuild

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"

	"github.com/sortie/sortie/test/testenv"
)

func TestEmbeddedSourceIsAllThatTheRunnerNeeds(t *testing.T) {
	const module = "github.com/sortie/sortie"
	const format = `{{if .Module}}{{.Module.Path}} {{.ImportPath}} {{join .GoFiles " "}} {{join .EmbedFiles " "}}{{"\n"}}{{end}}`
	list := exec.Command("go", "list", "-deps", "-f", format, mainPackage)
	list.Dir, list.Env = "../../..", append(list.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	output, err := list.Output()
	testenv.Must(t, err)
	isEmbedded := map[string]bool{}
	for name := range files {
		isEmbedded[name] = true
	}
	for line := range strings.Lines(string(output)) {
		switch fields := strings.Fields(line); {
		case len(fields) == 0:
		case fields[0] == module:
			for _, file := range fields[2:] {
				if name := strings.TrimPrefix(fields[1], module+"/") + "/" + file; !isEmbedded[name] {
					t.Errorf("%s is missing from the embed lines of source.go", name)
				}
			}
		}
	}
}

// Or the first job after a `go install` would need the network, to fetch the rest.
func TestEveryClientUsesEveryModuleOfTheRunners(t *testing.T) {
	modules := func(pkg, system, arch string) []string {
		list := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", pkg)
		list.Dir, list.Env = "../../..", append(list.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
		output, err := list.Output()
		testenv.Must(t, err)
		return slices.Compact(slices.Sorted(strings.FieldsSeq(string(output))))
	}
	needed := append(modules(mainPackage, "linux", "amd64"), modules(mainPackage, "linux", "arm64")...)
	for _, system := range []string{"linux", "darwin", "windows"} {
		fetched := modules("./cmd/sortie", system, "amd64")
		for _, module := range needed {
			if !slices.Contains(fetched, module) {
				t.Errorf("the client for %s imports nothing of %s", system, module)
			}
		}
	}
}

// It travels to every new host, often over a slow link.
func TestRunnerIsSmall(t *testing.T) {
	const most = 20_000_000
	binary, err := compile(t.Context(), "amd64", nil)
	testenv.Must(t, err)
	t.Logf("the runner has %d bytes", len(binary))
	if len(binary) > most {
		t.Errorf("that is over %d; `go list -deps %s` shows what it links", most, mainPackage)
	}
}

func TestRunnerLinksNothingOfTheTests(t *testing.T) {
	list := exec.Command("go", "list", "-deps", mainPackage)
	list.Dir = "../../.."
	output, err := list.Output()
	testenv.Must(t, err)
	if slices.Contains(strings.Fields(string(output)), "testing") {
		t.Error("the runner imports package testing")
	}
}

func TestOnlyARunnerPackedFromThisSourceIsUsed(t *testing.T) {
	file := &fstest.MapFile{Data: zstd.EncodeTo(nil, []byte("program"))}
	packed := fstest.MapFS{packedName("amd64"): file, strings.Replace(packedName("arm64"), hash(), "0123456789abcdef", 1): file}
	if binary, err := unpack(packed, "amd64"); string(binary) != "program" || err != nil {
		t.Errorf("its own runner gives %q, %v", binary, err)
	}
	if binary, err := unpack(packed, "arm64"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a stale runner gives %q, %v", binary, err)
	}
}

func TestReleaseAndCIHaveTheRunnersFlags(t *testing.T) {
	for _, name := range []string{".goreleaser.yaml", ".ci/common"} {
		data, err := os.ReadFile("../../../" + name)
		testenv.Must(t, err)
		if want := strings.Join(BuildFlags, " "); !strings.Contains(strings.ReplaceAll(string(data), "'", ""), want) {
			t.Errorf("%s does not build with %s", name, want)
		}
	}
}
