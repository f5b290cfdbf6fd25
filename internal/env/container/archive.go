package container

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sortie/sortie/internal/plan"
)

// OpenFile reads a Docker archive or an OCI folder. Of several images in a folder, it prefers the one for arch.
func OpenFile(format, path, arch string) (v1.Image, error) {
	if format == plan.DockerArchive {
		return tarball.Image(func() (io.ReadCloser, error) { return openArchive(path) }, nil)
	}
	index, err := layout.ImageIndexFromPath(path)
	if err != nil {
		return nil, err
	}
	return fromIndex(index, arch)
}

// flatten returns the files of all of an image's layers as one tar stream, and the image's variables.
func flatten(format, path string) (files io.ReadCloser, variables []string, err error) {
	image, err := OpenFile(format, path, runtime.GOARCH)
	if err != nil {
		return nil, nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, nil, err
	}
	return mutate.Extract(image), config.Config.Env, nil
}

// openArchive opens a tar file, which may be compressed.
func openArchive(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if unzipped, err := gzip.NewReader(f); err == nil {
		return struct {
			io.Reader
			io.Closer
		}{unzipped, f}, nil
	}
	_, err = f.Seek(0, io.SeekStart)
	return f, err
}

func fromIndex(index v1.ImageIndex, arch string) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	if len(manifest.Manifests) == 0 {
		return nil, errors.New("it is empty")
	}

	isForArch := func(d v1.Descriptor) bool { return d.Platform != nil && d.Platform.Architecture == arch }
	chosen := manifest.Manifests[max(0, slices.IndexFunc(manifest.Manifests, isForArch))]
	if !chosen.MediaType.IsIndex() {
		return index.Image(chosen.Digest)
	}
	inner, err := index.ImageIndex(chosen.Digest)
	if err != nil {
		return nil, err
	}
	return fromIndex(inner, arch)
}
