package container

import (
	"cmp"
	"encoding/csv"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/plan"
)

// Home is the home folder inside every container.
const Home = "/.sortie/home"

// A Vendor makes GPUs. Each has its own way into a container.
type Vendor int

// The vendors.
const (
	NoGPUs Vendor = iota
	NVIDIA
	AMD
)

// A Box says what a container sees of its host's files.
type Box struct {
	// Image is what Load has returned.
	Image string
	// Dir is a folder of the host, which will hold the container's home and /tmp.
	Dir    string
	Mounts []plan.Mount
	GPUs   Vendor
	// Graphics also asks for the driver's OpenGL and EGL.
	Graphics bool
	// NetworkDevices are those of the host's fast network. Some engines show all devices anyway.
	NetworkDevices []string
	// SiteSettings applies the binds and variables that the host has set for its engine.
	// They are for jobs, and may name paths that only compute nodes have.
	SiteSettings bool
	// Privileged shows it the host's devices, which is how a container gets a TPU.
	Privileged bool
}

// Command returns the command that runs argv in a box. No variable of the job
// passes through the engine, since each mangles some values.
func (e Engine) Command(b Box, argv ...string) (*exec.Cmd, error) {
	mounts, err := b.prepareMounts()
	if err != nil {
		return nil, err
	}
	if b.SiteSettings {
		e = e.with(e.siteSettings)
	}

	switch {
	case UsesSIF(e.Name):
		return e.command(e.execArgs(b, mounts, argv)...), nil
	case e.Name == Enroot:
		return e.enrootCommand(b, mounts, argv)
	}
	return e.command(e.runArgs(b, mounts, argv)...), nil
}

// prepareMounts makes the container's home and /tmp on the host, and returns all of its mounts.
func (b Box) prepareMounts() ([]plan.Mount, error) {
	home := filepath.Join(b.Dir, "home")
	tmp := filepath.Join(b.Dir, "tmp")
	for _, dir := range []string{home, tmp} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	for _, m := range b.Mounts {
		makeMountPoint(m, tmp)
	}

	// Most engines mount in the order given, and a folder would hide what was mounted below it before.
	depth := func(m plan.Mount) int { return strings.Count(m.Inside, "/") }
	outerFirst := func(a, b plan.Mount) int { return cmp.Compare(depth(a), depth(b)) }
	own := []plan.Mount{{Inside: "/tmp", Host: tmp}, {Inside: "/var/tmp", Host: tmp}, {Inside: Home, Host: home}}
	return append(own, slices.SortedStableFunc(slices.Values(b.Mounts), outerFirst)...), nil
}

// makeMountPoint makes the place for a mount that lies in the container's /tmp, since Apptainer makes
// none inside another mount. If it cannot be made, the engine says so.
func makeMountPoint(m plan.Mount, tmp string) {
	below, isBelow := strings.CutPrefix(strings.TrimPrefix(m.Inside, "/var"), "/tmp/")
	info, err := os.Stat(m.Host)
	if !isBelow || err != nil {
		return
	}
	point := filepath.Join(tmp, below)
	if info.IsDir() {
		_ = os.MkdirAll(point, 0o700)
		return
	}
	_ = os.MkdirAll(filepath.Dir(point), 0o700)
	_ = os.WriteFile(point, nil, 0o600)
}

// mountFlag uses --mount, whose fields are quoted as in a CSV file.
func mountFlag(m plan.Mount) []string {
	fields := []string{"type=bind", "source=" + m.Host, "destination=" + m.Inside}
	if m.ReadOnly {
		fields = append(fields, "readonly")
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // Writing to a builder cannot fail.
	return []string{"--mount", strings.TrimSpace(line.String())}
}
