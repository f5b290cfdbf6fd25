package main

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/test/testenv"
)

func TestVersionsAreSpelledForPip(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.3":                  "1.2.3",
		"v0.1.0-rc.2":            "0.1.0rc2",
		"0.1.0-beta1":            "0.1.0b1",
		"0.1.1-snapshot.0123456": "0.1.1.dev0+g0123456",
		"1.2":                    "",
		"1.2.3-nightly":          "",
	} {
		got, err := pythonVersion(version)
		testenv.Equal(t, version, got, want)
		testenv.Equal(t, version+" is refused", err != nil, want == "")
	}
}

func TestEveryPlatformOfAReleaseGetsAWheel(t *testing.T) {
	t.Chdir("../..")
	var release struct{ Builds []struct{ Targets []string } }
	config, err := os.ReadFile(".goreleaser.yaml")
	testenv.Must(t, err)
	testenv.Must(t, yaml.Unmarshal(config, &release))
	program := filepath.Join(testenv.Dir(t, map[string]string{"program": "a stand-in"}), "program")

	wantTags := map[string]string{
		"linux_amd64":   "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64",
		"linux_arm64":   "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64",
		"darwin_amd64":  "macosx_12_0_x86_64",
		"darwin_arm64":  "macosx_12_0_arm64",
		"windows_amd64": "win_amd64",
		"windows_arm64": "win_arm64",
	}
	testenv.Equal(t, "the number of platforms", len(release.Builds[0].Targets), len(wantTags))
	for _, target := range release.Builds[0].Targets {
		dir := t.TempDir()
		testenv.Must(t, pack(program, "1.2.3", strings.Replace(target, "_", "/", 1), dir))
		archive, err := zip.OpenReader(filepath.Join(dir, "sortie-1.2.3-py3-none-"+wantTags[target]+".whl"))
		testenv.Must(t, err)
		checkLayout(t, archive, strings.HasPrefix(target, "windows"))
		testenv.Must(t, archive.Close())
	}
}

func checkLayout(t *testing.T, archive *zip.ReadCloser, isForWindows bool) {
	script := "sortie-1.2.3.data/scripts/sortie"
	if isForWindows {
		script += ".exe"
	}
	record, err := fs.ReadFile(archive, "sortie-1.2.3.dist-info/RECORD")
	testenv.Must(t, err)
	testenv.Equal(t, "the lines of the record", strings.Count(string(record), "\n"), len(archive.File))
	for _, want := range []string{
		script + ",sha256=hXEysiKjS_b7qoMW9D4kjcJ-ij7W96Kxr_iqYjPsrhw,10\n",
		"sortie/py.typed,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n",
		"sortie/__init__.py,",
	} {
		if !strings.Contains(string(record), want) {
			t.Errorf("the record lacks %s:\n%s", want, record)
		}
	}
	for _, file := range archive.File {
		testenv.Equal(t, file.Name+" is executable", file.Mode()&0o111 != 0, file.Name == script)
	}
}
