package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
		"TMPDIR":               scratch,
		"APPTAINER_TMPDIR":     scratch,
		"APPTAINER_CACHEDIR":   scratch,
		"SINGULARITY_TMPDIR":   scratch,
		"SINGULARITY_CACHEDIR": scratch,
	})
	if image.Format != plan.Registry {
		if err := os.Symlink(source, filepath.Join(scratch, sourceLink)); err != nil {
			return err
		}
	}
	args, err := e.importArgs(image, source, dir)
	if err != nil {
		return err
	}

	var printed bytes.Buffer
	cmd := e.command(args...)
	cmd.Dir = scratch
	cmd.Stdout = io.MultiWriter(&printed, log)
	cmd.Stderr = log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.WaitOrKill(ctx); exit.Code != 0 {
		return fmt.Errorf("%s %s", e.Name, exit)
	}

	switch {
	case UsesSIF(e.Name):
		return nil
	case e.Name == Docker && image.Format == plan.Registry:
		return e.recordID(ctx, image.Ref, dir)
	}
	// The engine's output ends with the image's name or id.
	return e.recordID(ctx, lastWord(printed.String()), dir)
}

// sourceLink leads to an image's file under a plain name, since engines read a colon or a capital
// in a path as part of a tag.
const sourceLink = "image"

// importArgs returns the engine's arguments for Import.
func (e Engine) importArgs(image *plan.Image, source, dir string) ([]string, error) {
	from := image.Format + ":" + sourceLink
	if image.Format == plan.Registry {
		from = "docker://" + image.Ref
	}
	hasTLS := !isLoopback(image.Ref)

	switch {
	case UsesSIF(e.Name) && hasTLS:
		return []string{"build", filepath.Join(dir, sifFile), from}, nil
	case UsesSIF(e.Name):
		return []string{"build", "--no-https", filepath.Join(dir, sifFile), from}, nil
	case e.Name == Podman:
		return []string{"pull", fmt.Sprint("--tls-verify=", hasTLS), from}, nil
	case image.Format == plan.Registry:
		return []string{"pull", image.Ref}, nil
	case image.Format == plan.DockerArchive:
		return []string{"load", "--input", source}, nil
	}
	return nil, errors.New("an OCI folder is not something that Docker can load; use a docker-archive, or Podman")
}

// recordID writes an image's id into dir. Its name would not do, since a name may move to another image.
func (e Engine) recordID(ctx context.Context, name, dir string) error {
	id, _, err := process.Output(ctx, e.command("image", "inspect", "--format={{.Id}}", name))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, idFile), []byte(strings.TrimSpace(id)), 0o600)
}

func lastWord(s string) string {
	words := strings.Fields(s)
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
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
