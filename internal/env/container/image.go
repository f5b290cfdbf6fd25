package container

import (
	"bytes"
	"cmp"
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

// The files in an imported image's folder. It has one of the first three.
const (
	sifFile    = "image.sif"
	squashFile = "image.sqsh"
	// idFile holds the image's id in the engine's storage.
	idFile = "id"
	// archiveFile is a copy of that image, for machines that have a storage of their own.
	archiveFile = "image.tar"
)

// An ImportRequest says what to import, and where to.
type ImportRequest struct {
	Image *plan.Image
	// Source is the image's file or folder, unless it is in a registry.
	Source string
	// Dir is the empty folder that takes the result, and Scratch one for temporary files.
	Dir, Scratch string
	Log          io.Writer
}

// Import makes an image runnable. It needs no root, and no daemon but Docker's own.
func (e Engine) Import(ctx context.Context, r ImportRequest) error {
	if e.Name == Enroot {
		return e.importToEnroot(ctx, r)
	}
	e = e.withScratch(r.Scratch)
	if r.Image.Format != plan.Registry {
		if err := os.Symlink(r.Source, filepath.Join(r.Scratch, sourceLink)); err != nil {
			return err
		}
	}
	args, err := e.importArgs(r.Image, r.Source, r.Dir)
	if err != nil {
		return err
	}

	var printed bytes.Buffer
	cmd := e.command(args...)
	cmd.Dir = r.Scratch
	cmd.Stdout = io.MultiWriter(&printed, r.Log)
	if err := runLogged(ctx, cmd, r.Log); err != nil || UsesSIF(e.Name) {
		return err
	}

	name := lastWord(printed.String()) // The engine's output ends with the image's name or id.
	if e.Name == Docker && r.Image.Format == plan.Registry {
		name = r.Image.Ref
	}
	id, err := e.recordID(ctx, name, r.Dir)
	if err != nil || !e.servesOtherMachines {
		return err
	}
	return runLogged(ctx, e.command("save", "--output", filepath.Join(r.Dir, archiveFile), id), r.Log)
}

// withScratch returns the engine with its downloads and temporary files in a folder. A folder that
// the host has named for Apptainer's stays, since unpacking an image fails on some shared filesystems.
func (e Engine) withScratch(scratch string) Engine {
	unpackIn := cmp.Or(e.Env["APPTAINER_TMPDIR"], e.Env["SINGULARITY_TMPDIR"], scratch)
	if os.MkdirAll(unpackIn, 0o700) != nil { // It may be one that only compute nodes have.
		unpackIn = scratch
	}
	return e.with(shell.Environ{
		"TMPDIR":               scratch,
		"APPTAINER_TMPDIR":     unpackIn,
		"APPTAINER_CACHEDIR":   scratch,
		"SINGULARITY_TMPDIR":   unpackIn,
		"SINGULARITY_CACHEDIR": scratch,
	})
}

// runLogged runs a command. Its errors go to log, and so does its output unless that has a place already.
func runLogged(ctx context.Context, cmd *exec.Cmd, log io.Writer) error {
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.Stderr = log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if exit := child.WaitOrKill(ctx); exit.Code != 0 {
		return fmt.Errorf("%s %s", filepath.Base(cmd.Path), exit)
	}
	return nil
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
	case e.Name == PodmanHPC: // Its own `pull` goes on to convert the image, which it finds by a tag.
		return []string{"image", "pull", fmt.Sprint("--tls-verify=", hasTLS), from}, nil
	case image.Format == plan.Registry:
		return []string{"pull", image.Ref}, nil
	case image.Format == plan.DockerArchive:
		return []string{"load", "--input", source}, nil
	}
	return nil, errors.New("an OCI folder is not something that Docker can load; use a docker-archive, or Podman")
}

// recordID writes an image's id into dir. Its name would not do, since a name may move to another image.
func (e Engine) recordID(ctx context.Context, name, dir string) (string, error) {
	printed, _, err := process.Output(ctx, e.command("image", "inspect", "--format={{.Id}}", name))
	if err != nil {
		return "", err
	}
	id := strings.TrimSpace(printed)
	return id, os.WriteFile(filepath.Join(dir, idFile), []byte(id), 0o600)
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

// Imported returns the image that Import left in dir, and the archive of it if there is one.
func (e Engine) Imported(dir string) (image, archive string) {
	switch {
	case UsesSIF(e.Name):
		return filepath.Join(dir, sifFile), ""
	case e.Name == Enroot:
		return filepath.Join(dir, squashFile), ""
	case e.servesOtherMachines:
		archive = filepath.Join(dir, archiveFile)
	}
	id, _ := os.ReadFile(filepath.Join(dir, idFile)) // IsUsable finds out.
	return string(id), archive
}

// IsUsable reports whether what Import left in dir can still be run.
func (e Engine) IsUsable(ctx context.Context, dir string) bool {
	image, archive := e.Imported(dir)
	if archive != "" {
		_, err := os.Stat(archive)
		return err == nil
	}
	return RunsFiles(e.Name) || e.holds(ctx, image)
}

// holds reports whether an image is in the engine's storage on this machine.
func (e Engine) holds(ctx context.Context, id string) bool {
	_, _, err := process.Output(ctx, e.command("image", "inspect", id))
	return err == nil
}

// Load makes an image that was imported, perhaps elsewhere, ready to run on this machine.
// What it returns is good for as long as the folder scratch is.
func (e Engine) Load(ctx context.Context, image, archive, scratch string) (string, error) {
	if e.Name == Enroot {
		return e.loadToEnroot(ctx, image, scratch)
	}
	if archive == "" || e.holds(ctx, image) {
		return image, nil
	}
	load := e.with(shell.Environ{"TMPDIR": scratch}).command("load", "--input", archive)
	printed, _, err := process.Output(ctx, load)
	// The id differs from the first if the archive has the image in another format.
	return lastWord(printed), err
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
