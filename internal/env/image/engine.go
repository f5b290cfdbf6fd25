package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/env/container"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// engines returns the programs on this machine that build and keep images.
func engines() (paths []string) {
	for _, name := range []string{container.Podman, container.Docker} {
		if path, err := exec.LookPath(name); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// findInEngine returns nil unless an engine here has the image for arch.
func findInEngine(ctx context.Context, name, arch string) *Source {
	if strings.HasPrefix(name, "docker://") { // This asks for the registry's.
		return nil
	}
	for _, engine := range engines() {
		s := &Source{}
		if s.inspect(ctx, engine, name) == arch {
			return s
		}
	}
	return nil
}

// inspect fills s from an engine's image. It returns the image's architecture, or "" if there is no such image.
func (s *Source) inspect(ctx context.Context, engine, name string) (arch string) {
	const format = "--format={{.Id}} {{.Architecture}} {{.Size}}"
	output, err := exec.CommandContext(ctx, engine, "image", "inspect", format, "--", name).Output()
	fields := strings.Fields(string(output))
	if err != nil || len(fields) != 3 {
		return ""
	}

	id := fields[0]
	s.Digest = "sha256:" + strings.TrimPrefix(id, "sha256:")
	s.Size, _ = strconv.ParseInt(fields[2], 10, 64)
	s.Save = func(ctx context.Context, path string) error {
		output, err := exec.CommandContext(ctx, engine, "save", "--output", path, id).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s save failed (%w): %s", filepath.Base(engine), err, lastWords(string(output)))
		}
		return nil
	}
	return fields[1]
}

// lastWords returns the end of an engine's output, as one line.
func lastWords(output string) string { return strings.Join(text.LastLines(output, 2), "; ") }

// fromDockerfile returns a source that builds a Dockerfile, with the project's folder as its context.
func fromDockerfile(path, project, arch string) (*Source, error) {
	found := engines()
	if found == nil {
		err := problem.Errorf(problem.NoContainerEngine, "building %s takes Podman or Docker on this machine", path).
			WithFix("install one, or name an image that is already built")
		return &Source{Unbuilt: true}, err
	}

	engine := found[0]
	s := &Source{}
	s.Build = func(ctx context.Context, log io.Writer) error {
		id, err := build(ctx, engine, path, project, arch, log)
		if err != nil {
			return err
		}
		if built := s.inspect(ctx, engine, id); built != arch {
			return container.WrongArchitecture(path, built, arch)
		}
		return nil
	}
	return s, nil
}

// build has an engine build a Dockerfile, and returns the image's id.
func build(ctx context.Context, engine, path, project, arch string, log io.Writer) (string, error) {
	dir, err := os.MkdirTemp("", "sortie-image-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	idFile := filepath.Join(dir, "id")

	var printed strings.Builder
	cmd := exec.CommandContext(ctx, engine, "build", "--platform", "linux/"+arch,
		"--iidfile", idFile, "--file", path, project)
	cmd.Stdout = io.MultiWriter(log, &printed)
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil {
		return "", problem.Errorf(problem.PackageBuildFailed,
			"building %s failed (%w): %s", path, err, lastWords(printed.String())).
			WithFix("correct the Dockerfile; its context is the project's folder")
	}
	id, err := os.ReadFile(idFile)
	return strings.TrimSpace(string(id)), err
}
