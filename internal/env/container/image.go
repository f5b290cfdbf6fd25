package container

import (
	"bytes"
	"context"
	"errors"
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

// The file in an imported image's folder: the SIF, or the image's id in the engine's storage.
const (
	sifFile = "image.sif"
	idFile  = "id"
)

// Import makes an image runnable, and records the result in the empty folder dir.
// source is the image's file or folder, unless it is in a registry. All temporary
// files go into scratch. It needs no root, and no daemon but Docker's own.
func (e Engine) Import(ctx context.Context, image *plan.Image, source, dir, scratch string, log io.Writer) error {
	e.Env = e.Env.With(shell.Environ{
		"TMPDIR": scratch, "APPTAINER_TMPDIR": scratch, "APPTAINER_CACHEDIR": scratch, "SINGULARITY_TMPDIR": scratch, "SINGULARITY_CACHEDIR": scratch,
	})
	var printed bytes.Buffer
	run := func(cmd *exec.Cmd) error {
		cmd.Dir, cmd.Stdout, cmd.Stderr = scratch, io.MultiWriter(&printed, log), log
		child, err := process.Start(cmd)
		if err != nil {
			return err
		}
		if exit := child.WaitOrKill(ctx); exit.Code != 0 {
			return fmt.Errorf("%s %s", e.Name, exit)
		}
		return nil
	}
	// A plain name, since engines read a colon or a capital in a path as part of a tag.
	from := image.Format + ":image"
	if image.Format == plan.Registry {
		from = "docker://" + image.Ref
	} else if err := os.Symlink(source, filepath.Join(scratch, "image")); err != nil {
		return err
	}

	var err error
	switch insecure := isLoopback(image.Ref); {
	case UsesSIF(e.Name) && insecure:
		return run(e.command("build", "--no-https", filepath.Join(dir, sifFile), from))
	case UsesSIF(e.Name):
		return run(e.command("build", filepath.Join(dir, sifFile), from))
	case e.Name == Podman:
		err = run(e.command("pull", fmt.Sprint("--tls-verify=", !insecure), from))
	case image.Format == plan.Registry:
		if err = run(e.command("pull", image.Ref)); err == nil {
			printed.WriteString(image.Ref)
		}
	case image.Format == plan.DockerArchive:
		err = run(e.command("load", "--input", source))
	default:
		err = errors.New("an OCI folder is not something that Docker can load; use a docker-archive, or Podman")
	}
	if err != nil {
		return err
	}
	// Each engine ends with the image's name or id. A name may move, so the id is kept.
	words := append([]string{""}, strings.Fields(printed.String())...)
	id, _, err := process.Output(ctx, e.command("image", "inspect", "--format={{.Id}}", words[len(words)-1]))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, idFile), []byte(strings.TrimSpace(id)), 0o600)
}

var loopback = text.Pattern(`^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?/`)

// isLoopback reports whether a reference is to a registry on this host, which by custom has no TLS.
func isLoopback(ref string) bool { return loopback().MatchString(ref) }

// Imported returns the image that Import left in dir, and whether it is still there to run.
func (e Engine) Imported(ctx context.Context, dir string) (image string, usable bool) {
	if UsesSIF(e.Name) {
		return filepath.Join(dir, sifFile), true
	}
	id, _ := os.ReadFile(filepath.Join(dir, idFile))
	_, _, err := process.Output(ctx, e.command("image", "inspect", string(id)))
	return string(id), err == nil
}

// CacheKeyPart tells apart the engines that cannot share an imported image.
func CacheKeyPart(engine string) string {
	if UsesSIF(engine) {
		return plan.SIF
	}
	return engine
}

// RegistryURL returns the address at which a reference's registry answers.
func RegistryURL(ref string) string {
	host, _, _ := strings.Cut(ref, "/")
	if isLoopback(ref) {
		return "http://" + host + "/v2/"
	}
	return "https://" + host + "/v2/"
}
