// Package image finds out, on the user's machine, what a job's image is: its
// digest, its architecture, and how its bytes can be had.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
)

// A Source is an image that has been found.
type Source struct {
	// Digest is empty for a file, whose content identifies it, and for a Dockerfile until it is built.
	Digest string
	// Ref names it by digest, if it is in a registry. Public is set if that needs no credentials.
	Ref    string
	Public bool
	// Registry is the host in Ref.
	Registry string
	Size     int64
	// Build, if set, must be called first, and sets Digest.
	Build func(ctx context.Context, log io.Writer) error
	// Save, if set, writes it as a docker archive.
	Save func(ctx context.Context, path string) error
	// Unbuilt is set for a Dockerfile that this machine has no engine for.
	Unbuilt bool

	found v1.Image
}

// open returns the image's content, by way of a file in scratch if an engine holds it.
func (s *Source) open(ctx context.Context, scratch string) (v1.Image, error) {
	if s.found != nil {
		return s.found, nil
	}
	path := filepath.Join(scratch, "image.tar")
	if err := s.Save(ctx, path); err != nil {
		return nil, err
	}
	return tarball.ImageFromPath(path, nil)
}

// Find checks that an image exists for Linux on arch. It changes nothing.
func Find(ctx context.Context, image plan.Image, project, arch string, cloud Clouds) (*Source, error) {
	path := string(image.Data.Here)
	switch {
	case image.Data.There != "":
		return &Source{}, nil
	case image.Format == plan.Registry:
		// As with `docker run`, an image that the engine here has comes first.
		if local := findInEngine(ctx, image.Given, arch); local != nil {
			return local, nil
		}
		return FindInRegistry(ctx, image.Given, arch, cloud)
	}

	info, err := os.Stat(path)
	if err != nil {
		return nil, problem.Errorf(problem.FileNotFound, "there is no image file %s", path).
			WithFix("a path is on this machine, relative to the job file; write target:/path for one on the target")
	}
	switch image.Format {
	case plan.Dockerfile:
		return fromDockerfile(path, project, arch)
	case plan.SIF:
		return &Source{Size: info.Size()}, container.CheckSIF(path, arch)
	case plan.SquashFS:
		return &Source{Size: info.Size()}, nil
	}

	found, err := container.OpenFile(image.Format, path, arch)
	if err != nil {
		return nil, problem.Errorf(problem.ImagePullFailed,
			"%s is not one image in the %s format: %w", path, image.Format, err).
			WithFix("make it with `docker save` or `podman save`, of a single image")
	}
	return &Source{Size: info.Size(), found: found}, checkArch(found, image.Given, arch)
}

func checkArch(image v1.Image, given, arch string) error {
	config, err := image.ConfigFile()
	if err == nil && config.Architecture != "" && config.Architecture != arch {
		return container.WrongArchitecture(given, config.Architecture, arch)
	}
	return err
}

// FindInRegistry is Find for an image that must come from its registry.
func FindInRegistry(ctx context.Context, given, arch string, cloud Clouds) (*Source, error) {
	ref, err := name.ParseReference(strings.TrimPrefix(given, "docker://"))
	if err != nil {
		return nil, problem.Errorf(problem.ImagePullFailed, "%q is not an image's name", given).
			WithFix("write name:tag, docker-archive:FILE, oci:DIR or a .sif file")
	}
	anonymous := []remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(cloud.Routed()),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}),
	}
	loggedIn := append(slices.Clone(anonymous), remote.WithAuthFromKeychain(keychain{cloud}))

	found, err := remote.Image(ref, loggedIn...)
	if err != nil {
		return nil, explain(err, given, ref, arch)
	}
	manifest, err := found.Manifest()
	if err != nil {
		return nil, explain(err, given, ref, arch)
	}
	digest, err := found.Digest()
	if err != nil {
		return nil, err
	}
	if err := checkArch(found, given, arch); err != nil {
		return nil, err
	}

	pinned := ref.Context().Digest(digest.String())
	_, anonymousErr := remote.Head(pinned, anonymous...)
	s := &Source{
		Digest:   digest.String(),
		Ref:      pinned.String(),
		Registry: ref.Context().RegistryStr(),
		Public:   anonymousErr == nil,
		found:    found,
	}
	for _, layer := range manifest.Layers {
		s.Size += layer.Size
	}
	s.Save = func(_ context.Context, path string) error {
		return tarball.WriteToFile(path, ref.Context().Tag("sortie-"+digest.Hex[:12]), found)
	}
	return s, nil
}

// explain turns a registry's failure into a problem with a fix.
func explain(err error, given string, ref name.Reference, arch string) error {
	if strings.Contains(err.Error(), "no child with platform") {
		return container.WrongArchitecture(given, "other architectures only", arch)
	}
	fix := "check your network; an image that this machine cannot reach can be given as a file"
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		fix = "check its name and its tag"
		if refusal.StatusCode != http.StatusNotFound {
			fix += fmt.Sprintf("; if it is private, run `docker login %s` here", ref.Context().RegistryStr())
		}
	}
	return problem.Errorf(problem.ImagePullFailed, "cannot find the image %s: %w", given, err).WithFix("%s", fix)
}
