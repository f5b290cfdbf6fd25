package container

import (
	"bytes"
	"io"
	"os"

	"github.com/sortie/sortie/internal/lib/problem"
)

// WrongArchitecture says that an image cannot run on a target.
func WrongArchitecture(image, has, needs string) error {
	return problem.Errorf(problem.ExecFormat, "the image %s is for %s, and the target is %s", image, has, needs).
		WithFix("build it with --platform linux/%s", needs)
}

// A SIF header has a launch line of 32 bytes, a magic word of 10, and a version and an architecture of 3 each.
const (
	sifMagicAt    = 32
	sifArchAt     = 45
	sifHeaderSize = 48
)

// sifArchitectures gives Go's names for the codes in a SIF header.
var sifArchitectures = map[string]string{"01": "386", "02": "amd64", "03": "arm", "04": "arm64", "06": "ppc64le"}

// CheckSIF checks that a file is a SIF image for arch.
func CheckSIF(path, arch string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	header, _ := io.ReadAll(io.LimitReader(f, sifHeaderSize))
	if len(header) < sifHeaderSize || !bytes.HasPrefix(header[sifMagicAt:], []byte("SIF_MAGIC")) {
		return problem.Errorf(problem.ImagePullFailed, "%s is not a SIF image", path).
			WithFix("make one with `apptainer build`; a Docker archive is given as docker-archive:FILE")
	}
	has := sifArchitectures[string(header[sifArchAt:sifArchAt+2])]
	if has != "" && has != arch {
		return WrongArchitecture(path, has, arch)
	}
	return nil
}
