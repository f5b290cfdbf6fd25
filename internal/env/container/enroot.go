package container

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// enrootIn returns the engine with its own folders in dir. By default they lie
// in the home folder and in /run, which a job often cannot write.
func (e Engine) enrootIn(dir string) Engine {
	return e.with(shell.Environ{
		"ENROOT_RUNTIME_PATH": filepath.Join(dir, "enroot-runtime"),
		"ENROOT_CACHE_PATH":   filepath.Join(dir, "enroot-cache"),
		"ENROOT_DATA_PATH":    filepath.Join(dir, "enroot-data"),
	})
}

// importToEnroot is Import for enroot, which reads no archives by itself.
func (e Engine) importToEnroot(ctx context.Context, r ImportRequest) error {
	file := filepath.Join(r.Dir, squashFile)
	if r.Image.Format != plan.Registry {
		return e.squashArchive(ctx, r, file)
	}
	e = e.enrootIn(r.Scratch)
	if isLoopback(r.Image.Ref) {
		e.Env["ENROOT_ALLOW_HTTP"] = "y"
	}
	return runLogged(ctx, e.command("import", "--output", file, enrootURI(r.Image.Ref)), r.Log)
}

// enrootURI writes REGISTRY/NAME@DIGEST in the one form that both old and new versions of enroot read.
func enrootURI(ref string) string {
	registry, name, _ := strings.Cut(ref, "/")
	if registry == "index.docker.io" || registry == "docker.io" {
		registry = "registry-1.docker.io"
	}
	return "docker://" + registry + "#" + strings.Replace(name, "@", ":", 1)
}

// loadToEnroot is Load for enroot. It mounts an image file where it can, and otherwise unpacks it as pyxis does.
func (e Engine) loadToEnroot(ctx context.Context, file, scratch string) (string, error) {
	has := func(program string) bool {
		_, err := process.LookPath(program, e.Env["PATH"], "")
		return err == nil
	}
	if has("squashfuse") && has("fuse-overlayfs") {
		return file, nil
	}

	const name = "sortie"
	e = e.enrootIn(scratch)
	_, _, err := process.Output(ctx, e.command("create", "--name", name, file))
	return filepath.Join(e.Env["ENROOT_DATA_PATH"], name), err
}

// enrootCommand is Command for enroot.
func (e Engine) enrootCommand(b Box, mounts []plan.Mount, argv []string) (*exec.Cmd, error) {
	config := filepath.Join(b.Dir, "enroot-config")
	if err := os.WriteFile(config, []byte(enrootConfig(mounts)), 0o600); err != nil {
		return nil, err
	}

	// These beat the site's enroot.conf, and make the container what it is under every other engine.
	e = e.enrootIn(b.Dir).with(shell.Environ{
		"ENROOT_MOUNT_HOME":      "n",
		"ENROOT_REMAP_ROOT":      "n",
		"ENROOT_LOGIN_SHELL":     "n",
		"ENROOT_RESTRICT_DEV":    "n",
		"ENROOT_ROOTFS_WRITABLE": "n",
		"NVIDIA_VISIBLE_DEVICES": "void",
	})
	if b.GPUs == NVIDIA {
		e.Env["NVIDIA_VISIBLE_DEVICES"] = "all"
		e.Env["NVIDIA_DRIVER_CAPABILITIES"] = "compute,utility,video"
		if b.Graphics {
			e.Env["NVIDIA_DRIVER_CAPABILITIES"] = "all"
		}
	}

	image := b.Image
	if info, err := os.Stat(image); err == nil && info.IsDir() { // An unpacked image goes by its name.
		e.Env["ENROOT_DATA_PATH"] = filepath.Dir(image)
		image = filepath.Base(image)
	}
	return e.command(append([]string{"start", "--conf", config, "--", image}, argv...)...), nil
}

// fstabEscapes are those that getmntent undoes.
var fstabEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// enrootConfig returns the script that gives enroot the mounts, since its --mount cannot take
// every path. The script also puts the command in the place of the image's entry point.
func enrootConfig(mounts []plan.Mount) string {
	var script strings.Builder
	script.WriteString("mounts() {\n")
	for _, m := range mounts {
		options := "x-create=auto,rbind"
		if m.ReadOnly {
			options += ",ro"
		}
		line := strings.Join([]string{fstabEscapes.Replace(m.Host), fstabEscapes.Replace(m.Inside), "none", options}, " ")
		fmt.Fprintf(&script, "\tprintf '%%s\\n' %s\n", text.Quote(line))
	}
	script.WriteString("}\nrc() {\n\texec \"$@\"\n}\n")
	return script.String()
}

// squashArchive makes enroot's file of a Docker archive or an OCI folder, with the tools that enroot itself needs.
func (e Engine) squashArchive(ctx context.Context, r ImportRequest, file string) error {
	flattened, variables, err := flatten(r.Image.Format, r.Source)
	if err != nil {
		return err
	}
	defer flattened.Close()

	// An image may have files that not even their owner can read.
	const unpack = `mkdir root
tar -C root --anchored --exclude='dev/*' --delay-directory-restore --no-same-owner -xpf -
chmod -R u+rwX root`
	if err := e.runScript(ctx, r, flattened, unpack); err != nil {
		return err
	}
	if err := configureRoot(filepath.Join(r.Scratch, "root"), variables); err != nil {
		return err
	}
	// Its output is thirty lines of statistics, and older versions have no -quiet.
	return e.runScript(ctx, r, nil, text.Quote("mksquashfs", "root", file, "-all-root", "-no-progress")+" >/dev/null")
}

// runScript runs a script in the scratch folder of an import.
func (e Engine) runScript(ctx context.Context, r ImportRequest, stdin io.Reader, script string) error {
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Env = e.Env.List()
	cmd.Dir = r.Scratch
	cmd.Stdin = stdin
	return runLogged(ctx, cmd, r.Log)
}

// configureRoot writes the files in which enroot looks for an image's variables and mounts.
func configureRoot(dir string, variables []string) error {
	root, err := os.OpenRoot(dir) // A link in the image must not lead a write out of it.
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll("etc", 0o755); err != nil {
		return err
	}

	for name, content := range map[string]string{"etc/environment": strings.Join(variables, "\n") + "\n", "etc/fstab": ""} {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}
