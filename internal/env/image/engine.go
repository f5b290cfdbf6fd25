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
	for _, engine := range engines() {
		if s := (&Source{}); !strings.HasPrefix(name, "docker://") && s.inspect(ctx, engine, name) == arch {
			return s
		}
	}
	return nil
}

// inspect fills s from an engine's image, and returns its architecture; "" if there is no such image.
func (s *Source) inspect(ctx context.Context, engine, name string) (arch string) {
	output, err := exec.CommandContext(ctx, engine, "image", "inspect", "--format={{.Id}} {{.Architecture}} {{.Size}}", "--", name).Output()
	fields := strings.Fields(string(output))
	if err != nil || len(fields) != 3 {
		return ""
	}
	s.Digest = "sha256:" + strings.TrimPrefix(fields[0], "sha256:")
	s.Size, _ = strconv.ParseInt(fields[2], 10, 64)
	s.Save = func(ctx context.Context, path string) error {
		if output, err := exec.CommandContext(ctx, engine, "save", "--output", path, fields[0]).CombinedOutput(); err != nil {
			return fmt.Errorf("%s save failed (%w): %s", filepath.Base(engine), err, strings.Join(text.LastLines(string(output), 2), "; "))
		}
		return nil
	}
	return fields[1]
}

func fromDockerfile(path, project, arch string) (*Source, error) {
	found := engines()
	if found == nil {
		return &Source{Unbuilt: true}, problem.Errorf(problem.NoContainerEngine, "building %s takes Podman or Docker on this machine", path).WithFix("install one, or name an image that is already built")
	}
	s, engine := &Source{}, found[0]
	s.Build = func(ctx context.Context, log io.Writer) error {
		dir, err := os.MkdirTemp("", "sortie-image-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		var printed strings.Builder
		cmd := exec.CommandContext(ctx, engine, "build", "--platform", "linux/"+arch, "--iidfile", filepath.Join(dir, "id"), "--file", path, project)
		cmd.Stdout = io.MultiWriter(log, &printed)
		cmd.Stderr = cmd.Stdout
		if err := cmd.Run(); err != nil {
			return problem.Errorf(problem.PackageBuildFailed, "building %s failed (%v): %s", path, err, strings.Join(text.LastLines(printed.String(), 2), "; ")).
				WithFix("correct the Dockerfile; its context is the project's folder")
		}
		id, err := os.ReadFile(filepath.Join(dir, "id"))
		if built := s.inspect(ctx, engine, strings.TrimSpace(string(id))); err == nil && built != arch {
			return container.WrongArchitecture(path, built, arch)
		}
		return err
	}
	return s, nil
}
