//go:build unix

package container

import (
	"archive/tar"
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func output(t *testing.T, argv ...string) string {
	t.Helper()
	printed, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, printed)
	}
	return string(printed)
}

func TestEnrootsConfigGivesMountsAsAnFstab(t *testing.T) {
	config := enrootConfig([]plan.Mount{{Inside: "/a b", Host: "/$(id):'x'\\", ReadOnly: true}, {Inside: "/c", Host: "/d"}})
	got := output(t, testenv.Program(t, "bash"), "-c", config+"mounts; rc echo the command")
	const want = `/$(id):'x'\134 /a\040b none x-create=auto,rbind,ro
/d /c none x-create=auto,rbind
the command
`
	testenv.Equal(t, "what enroot gets", got, want)
}

func TestEnrootUnpacksAnImageThatItCannotMount(t *testing.T) {
	e, _, calls := fakeEngine(t, plan.Target{Engine: Enroot}, `/bin/mkdir -p "$ENROOT_DATA_PATH/$3"`)
	scratch := t.TempDir()
	image, err := e.Load(t.Context(), "/cache/image.sqsh", "", scratch)
	testenv.Must(t, err)
	testenv.Equal(t, "the call", calls(), "create --name sortie /cache/image.sqsh")

	cmd, err := e.Command(Box{Image: image, Dir: t.TempDir(), GPUs: NVIDIA}, "true")
	testenv.Must(t, err)
	env := shell.Parse(cmd.Env)
	testenv.Equal(t, "the command", strings.Join(cmd.Args[4:], " "), "-- sortie true")
	testenv.Equal(t, "where enroot looks", env["ENROOT_DATA_PATH"], scratch+"/enroot-data")
	testenv.Equal(t, "the GPUs", env["NVIDIA_VISIBLE_DEVICES"], "all")
}

// layerOf returns a layer of empty files that nobody may read.
func layerOf(t *testing.T, names ...string) v1.Layer {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, name := range names {
		testenv.Must(t, archive.WriteHeader(&tar.Header{Name: name}))
	}
	testenv.Must(t, archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(content.Bytes())), nil
	})
	testenv.Must(t, err)
	return layer
}

func TestAnArchiveBecomesEnrootsFile(t *testing.T) {
	tools := testenv.Tools(t, "apptainer") // It brings mksquashfs.
	image, err := mutate.Config(empty.Image, v1.Config{Env: []string{"PATH=/opt/bin", "A=b c"}})
	testenv.Must(t, err)
	image, err = mutate.AppendLayers(image, layerOf(t, "kept", "removed", "dev/null"), layerOf(t, ".wh.removed", "added"))
	testenv.Must(t, err)
	source, err := layout.Write(t.TempDir(), empty.Index)
	testenv.Must(t, err)
	testenv.Must(t, source.AppendImage(image))

	dir := t.TempDir()
	e := Engine{Name: Enroot, Env: shell.Environ{"PATH": tools + ":/usr/bin:/bin"}}
	importInto(t, e, plan.Image{Format: plan.OCIFolder}, string(source), dir)

	file, _ := e.Imported(dir)
	output(t, tools+"/unsquashfs", "-d", dir+"/root", file)
	got := output(t, "sh", "-c", `cd "$0"; ls; cat etc/environment`, dir+"/root")
	testenv.Equal(t, "the image", got, "added\netc\nkept\nPATH=/opt/bin\nA=b c\n")
}
