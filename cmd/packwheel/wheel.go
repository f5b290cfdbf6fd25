package main

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"time"
)

// platformTags says where pip may install a program. That for Linux is static, so any C library will do.
// The oldest macOS is Go's own.
var platformTags = map[string][]string{
	"linux/amd64":   {"manylinux2014_x86_64", "manylinux_2_17_x86_64", "musllinux_1_1_x86_64"},
	"linux/arm64":   {"manylinux2014_aarch64", "manylinux_2_17_aarch64", "musllinux_1_1_aarch64"},
	"darwin/amd64":  {"macosx_12_0_x86_64"},
	"darwin/arm64":  {"macosx_12_0_arm64"},
	"windows/amd64": {"win_amd64"},
	"windows/arm64": {"win_arm64"},
}

const metadata = `Metadata-Version: 2.4
Name: sortie
Version: %s
Summary: Run a training job on an SSH host, Slurm, Kubernetes or Google Cloud, and bring the results back
License-Expression: Apache-2.0
License-File: LICENSE
Classifier: Typing :: Typed
Requires-Python: >=3.9
`

// A wheel is that of one version for one platform.
type wheel struct {
	version     string
	tags        []string
	programName string
}

func newWheel(version, platform string) (wheel, error) {
	w := wheel{tags: platformTags[platform], programName: "sortie"}
	if w.tags == nil {
		return w, fmt.Errorf("there is no wheel for %s", platform)
	}
	if strings.HasPrefix(platform, "windows/") {
		w.programName += ".exe"
	}
	var err error
	w.version, err = pythonVersion(version)
	return w, err
}

var releaseVersion = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(?:-(alpha|beta|rc)\.?(\d+)|-snapshot\.([0-9a-f]+))?$`)

// pythonVersion spells a release's version as pip wants it.
func pythonVersion(version string) (string, error) {
	match := releaseVersion.FindStringSubmatch(version)
	if match == nil {
		return "", fmt.Errorf("a wheel cannot have the version %q; use one like 1.2.3 or 1.2.3-rc.1", version)
	}
	numbers, stage, count, commit := match[1], match[2], match[3], match[4]
	if commit != "" {
		return numbers + ".dev0+g" + commit, nil
	}
	shortStages := map[string]string{"alpha": "a", "beta": "b", "rc": "rc"}
	return numbers + shortStages[stage] + count, nil
}

func (w wheel) fileName() string {
	return fmt.Sprintf("sortie-%s-py3-none-%s.whl", w.version, strings.Join(w.tags, "."))
}

// A member is a file in a wheel.
type member struct {
	name string
	data []byte
	mode fs.FileMode
}

// members lists all but the RECORD. The program is one of the wheel's scripts, which pip puts on the PATH
// as they are, so the command does not wait for Python to start.
func (w wheel) members(repository fs.FS, program []byte) ([]member, error) {
	sources, err := fs.Glob(repository, "python/sortie/*.py")
	if err != nil {
		return nil, err
	}
	var members []member
	for _, source := range append(sources, "python/sortie/py.typed") {
		data, err := fs.ReadFile(repository, source)
		if err != nil {
			return nil, err
		}
		members = append(members, member{"sortie/" + path.Base(source), data, 0o644})
	}
	license, err := fs.ReadFile(repository, "LICENSE")
	if err != nil {
		return nil, err
	}

	description := "Wheel-Version: 1.0\nGenerator: packwheel\nRoot-Is-Purelib: false\n"
	for _, tag := range w.tags {
		description += "Tag: py3-none-" + tag + "\n"
	}
	return append(members,
		member{"sortie-" + w.version + ".data/scripts/" + w.programName, program, 0o755},
		member{w.infoFile("licenses/LICENSE"), license, 0o644},
		member{w.infoFile("METADATA"), fmt.Appendf(nil, metadata, w.version), 0o644},
		member{w.infoFile("WHEEL"), []byte(description), 0o644},
	), nil
}

func (w wheel) infoFile(name string) string { return "sortie-" + w.version + ".dist-info/" + name }

// record returns the member that lists the others with their hashes, and itself.
func (w wheel) record(members []member) member {
	var lines []byte
	for _, m := range members {
		sum := sha256.Sum256(m.data)
		lines = fmt.Appendf(lines, "%s,sha256=%s,%d\n", m.name, base64.RawURLEncoding.EncodeToString(sum[:]), len(m.data))
	}
	name := w.infoFile("RECORD")
	return member{name, fmt.Appendf(lines, "%s,,\n", name), 0o644}
}

// write gives the same bytes for the same files, whenever it runs.
func (w wheel) write(to io.Writer, repository fs.FS, program []byte) error {
	members, err := w.members(repository, program)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(to)
	for _, m := range append(members, w.record(members)) {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(m.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
