//go:build e2e && linux

package e2e

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"image/png"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

// busybox makes a small image, which sets IMAGE to its label.
func busybox(t testing.TB, label, arch string) v1.Image {
	program, err := os.ReadFile(testenv.Program(t, "busybox"))
	testenv.Must(t, err)
	var b bytes.Buffer
	archive := tar.NewWriter(&b)
	testenv.Must(t, archive.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755}))
	testenv.Must(t, archive.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	testenv.Must(t, err)
	for _, applet := range strings.Fields("sh cat ls sleep touch df test") {
		testenv.Must(t, archive.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
	}
	testenv.Must(t, archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b.Bytes())), nil })
	testenv.Must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Env: []string{"PATH=/bin", "IMAGE=" + label}, Entrypoint: []string{"/nope"}},
	})
	testenv.Must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	testenv.Must(t, err)
	return image
}

func (u *user) saveImage(file string, image v1.Image) {
	testenv.Must(u.t, tarball.WriteToFile(filepath.Join(u.dir, file), name.MustParseReference("localhost/test:1"), image))
}

// withEngine makes a user who runs images: with Apptainer on the rig, or with Podman here.
func withEngine(t *testing.T, kind string) *user {
	if kind != "local" {
		testenv.Tools(t, "apptainer")
		return newUser(t, kind, "--module", "apptainer")
	}
	if testenv.Program(t, "podman"); os.Geteuid() != 0 {
		testenv.Lacks(t, "root, to give Podman a storage of its own")
	}
	dir, err := os.MkdirTemp("", "podman") // its runroot may have 50 characters at most
	testenv.Must(t, err)
	t.Cleanup(func() {
		_ = exec.Command("umount", "--lazy", dir+"/graph/overlay").Run() // Podman may have left it mounted
		_ = os.RemoveAll(dir)
	})
	u := newUser(t, kind)
	testenv.Write(t, dir, map[string]string{
		"storage.conf":    fmt.Sprintf("[storage]\ndriver = 'overlay'\ngraphroot = '%s/graph'\nrunroot = '%[1]s/run'\n", dir),
		"containers.conf": "[containers]\ndefault_ulimits = []\n[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n",
	})
	u.env = append(u.env, "CONTAINERS_STORAGE_CONF="+dir+"/storage.conf", "CONTAINERS_CONF="+dir+"/containers.conf", "DOCKER_HOST=unix://"+dir+"/none")
	return u
}

func inEachEngine(t *testing.T, test func(t *testing.T, u *user)) {
	t.Parallel()
	for _, kind := range []string{"local", "slurm"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, withEngine(t, kind))
		})
	}
}

func TestContainerIsClean(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		const awkward = "a,b=c \"q\" 'r'\n$(id) `id` \\"
		u.env = append(u.env, "STRAY=1", "PYTHONPATH=/stray", "TOKEN=se,cret")
		u.saveImage("image.tar", busybox(t, "one", runtime.GOARCH))
		testenv.Write(t, u.hostPath(u.there), map[string]string{"data,set/x": "mounted\n"})
		u.write(map[string]string{"data/y": "input\n"})
		u.job(`
image: docker-archive:image.tar
mounts: {/datasets: "` + u.there + `/data,set:ro"}
inputs: {data: data}
secrets: [TOKEN]
envs: {EXPANDED: "${IMAGE}!"}
run: |
  echo "$EXPANDED ${STRAY-}${PYTHONPATH-}${FROM_PROFILE-}$TOKEN $AWKWARD"
  cat /datasets/x data/y; ls
  touch ~/h /tmp/t made "$SORTIE_OUTPUT/out"
  if touch /datasets/z 2>/dev/null || ls /home/alice/.[a-z]* /root/.[a-z]* /etc/slurm 2>/dev/null; then echo leak; fi
  test -s "$SSL_CERT_FILE"
  df -m /dev/shm | { read -r _; read -r _ size _; test "$size" -gt 100; }
`)
		want := "one! *** " + awkward + "\nmounted\ninput\ndata\nsortie.yaml\n"
		u.ok("run", "--env", "AWKWARD="+awkward).prints(want).says("building the image", "collected 2 files")
		info, err := os.Stat(u.hostPath(u.root + "/runs/" + u.status().ID + "/outputs/out"))
		testenv.Must(t, err)
		equal(t, "the owner", int(info.Sys().(*syscall.Stat_t).Uid), map[string]int{"slurm": slurmrig.UID}[u.kind])
		u.ok("rerun", "--num-nodes", "2", "--", "echo $SORTIE_INDEX $IMAGE").says("main/0 0 one\n", "main/1 1 one\n")
		u.ok("logs", "--role", "build").prints("")

		id := u.submit("--", "trap '' TERM; echo up; sleep 600 & sleep 600")
		u.awaitLog("up\n", 1)
		u.ok("cancel")
		u.ended("cancelled cancelled")
		u.leavesNoProcess(id)
	})
}

// startRegistry serves images on loopback. Those under private/ need the password.
func startRegistry(t *testing.T) (host string) {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "password" && (r.URL.Path == "/v2/" || strings.HasPrefix(r.URL.Path, "/v2/private/")) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

func TestImagesFromARegistry(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		host := startRegistry(t)
		push := func(tag, label, arch string) {
			ref, err := name.ParseReference(host + "/" + tag)
			testenv.Must(t, err)
			testenv.Must(t, remote.Write(ref, busybox(t, label, arch), remote.WithAuth(&authn.Basic{Username: "user", Password: "password"})))
		}
		config := testenv.Dir(t, map[string]string{"config.json": "{}"})
		u.env = append(u.env, "DOCKER_CONFIG="+config)
		u.job("run: echo $IMAGE")

		push("sim:1", "first", runtime.GOARCH)
		// The rig cannot see this registry, so its image goes through the laptop; Podman here pulls it.
		first := u.ok("run", "--name", "first", "--image", host+"/sim:1").prints("first\n")
		equal(t, "whether it went through the laptop", strings.Contains(first.stderr.String(), "to send it from here"), u.kind == "slurm")
		push("sim:1", "second", runtime.GOARCH)
		u.ok("rerun", "first").prints("first\n")
		u.ok("run", "--image", "docker://"+host+"/sim:1").prints("second\n")
		u.ok("run", "--image", host+"/sim:1")
		u.ok("logs").prints("second\n")

		push("private/sim:1", "private", runtime.GOARCH)
		push("sim:other", "", "s390x")
		u.finds([]string{"--image", host + "/private/sim:1"}, "error image-pull-failed docker login")
		u.finds([]string{"--image", host + "/sim:2"}, "error image-pull-failed MANIFEST_UNKNOWN")
		u.finds([]string{"--image", host + "/sim:other"}, "error exec-format is for s390x")
		testenv.Write(t, config, map[string]string{"config.json": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("user:password")))})
		u.ok("run", "--image", host+"/private/sim:1").prints("private\n")
	})
}

func TestApptainerPullsByDigest(t *testing.T) {
	t.Parallel()
	bin, ref := testenv.Tools(t, "apptainer"), startRegistry(t)+"/sim:1"
	u := newUser(t, "local", "--engine", "apptainer", "--setup", "PATH="+bin+":$PATH")
	tag, err := name.ParseReference(ref)
	testenv.Must(t, err)
	testenv.Must(t, remote.Write(tag, busybox(t, "pulled", runtime.GOARCH)))
	if s := u.ok("run", "--image", "docker://"+ref, "--", "echo $IMAGE").prints("pulled\n"); strings.Contains(s.stderr.String(), "from here") {
		t.Error(s)
	}
}

func TestImageFiles(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		folder, err := layout.Write(filepath.Join(u.dir, "OCI"), empty.Index)
		testenv.Must(t, err)
		testenv.Must(t, folder.AppendImage(busybox(t, "oci", runtime.GOARCH)))
		u.job("run: echo $IMAGE")
		u.ok("run", "--image", "oci:OCI").prints("oci\n")

		u.saveImage("other.tar", busybox(t, "", "s390x"))
		u.finds([]string{"--image", "docker-archive:other.tar"}, "error exec-format --platform linux/")
		u.finds([]string{"--image", "missing.sif"}, "error file-not-found missing.sif")
		if u.kind == "slurm" {
			built, _ := filepath.Glob(u.hostPath(u.root + "/images/*/1/image.sif"))
			u.ok("run", "--image", built[0]).prints("oci\n")
			u.ok("run", "--image", "target:"+strings.TrimPrefix(built[0], u.rig.Dir)).prints("oci\n")
		}

		u.job("{image: 'oci:OCI', mounts: {/data: /no/such/folder}, run: 'true'}")
		u.finds(nil, "error file-not-found /no/such/folder")
		u.job("{image: 'oci:OCI', display: virtual, run: 'ls $XAUTHORITY; echo $DISPLAY'}")
		u.ok("run").says("Xauthority\n:") // the host's server, since the image has none
	})
}

func TestDockerfileIsBuiltHereAndRunThere(t *testing.T) {
	t.Parallel()
	u := withEngine(t, "slurm")
	u.env = append(u.env, withEngine(t, "local").env...)
	program, err := os.ReadFile(testenv.Program(t, "busybox"))
	testenv.Must(t, err)
	u.write(map[string]string{"sh": string(program), "Dockerfile": "FROM scratch\nCOPY sh /bin/sh\nENV IMAGE=built\n"})
	testenv.Must(t, os.Chmod(filepath.Join(u.dir, "sh"), 0o755))
	u.job("{image: {dockerfile: Dockerfile}, run: echo $IMAGE}")
	u.ok("run").prints("built\n")
	u.ok("run")
	u.ok("logs").prints("built\n")
}

func TestTargetWithNoEngine(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.finds([]string{"--image", "target:/etc/passwd", "--", "true"}, "error no-container-engine modules: [apptainer]", "error image-pull-failed not a SIF")
}

// One test, since converting this image takes a while.
func TestRenderingInAContainer(t *testing.T) {
	inEachEngine(t, func(t *testing.T, u *user) {
		archive := filepath.Join(testenv.Prefix, "render.tar")
		if _, err := os.Stat(archive); err != nil {
			testenv.Lacks(t, archive+", which .ci/install builds")
		}
		image := "--image=target:docker-archive:" + archive
		u.copyExample("headless-render")
		u.ok("run", image).says("llvmpipe", "the car stopped at 48")
		picture, err := png.Decode(strings.NewReader(u.collected("work/camera.png")))
		testenv.Must(t, err)
		for at, want := range map[[2]int]string{{48, 16}: "0 255 0", {48, 48}: "255 0 0", {8, 48}: "0 0 255"} {
			r, g, b, _ := picture.At(at[0], at[1]).RGBA()
			equal(t, fmt.Sprint("the pixel at ", at), fmt.Sprint(r>>8, g>>8, b>>8), want)
		}
		u.leavesNoProcess(u.status().ID)

		// As after --nv on a host whose OpenGL does not fit the image.
		testenv.Write(t, u.hostPath(u.there), map[string]string{"driver/libGL.so.1": "not for this image", "driver/libcuda.so.1": "cuda"})
		shadowed := fmt.Sprintf("mounts: {%s/libGL.so.1: %s/libGL.so.1, %[1]s/libcuda.so.1: %[2]s/libcuda.so.1}\nenvs: {LD_LIBRARY_PATH: %[1]s}\n", "/.singularity.d/libs", u.there+"/driver")
		u.job(shadowed + "display: virtual\nrun: python3 simulate.py && cat $LD_LIBRARY_PATH/libcuda.so.1")
		u.ok("run", image).says("stopped at 48\ncuda")
		u.try("rerun", "--", "LD_LIBRARY_PATH=/.singularity.d/libs python3 simulate.py").exits(1) // so the stand-in does break rendering

		// With the image's server out of sight, the host's serves.
		testenv.Write(t, u.hostPath(u.there), map[string]string{"nothing": ""})
		u.job("mounts: {/usr/bin/Xvfb: " + u.there + "/nothing}\ndisplay: virtual\nrun: '[ ! -x /usr/bin/Xvfb ] && python3 simulate.py'")
		u.ok("run", image).says("stopped at 48")

		const egl = `import ctypes; egl = ctypes.CDLL("libEGL.so.1"); egl.eglGetDisplay.restype = ctypes.c_void_p
print(egl.eglInitialize(ctypes.c_void_p(egl.eglGetDisplay(None)), None, None))`
		u.job("display: egl")
		u.ok("run", image, "--", "python3", "-c", egl).prints("1\n")

		// Packages go on top of the image's, and those in the user's home stay out.
		if u.kind == "slurm" {
			u.admin("login", "install -D /dev/null /home/alice/.local/lib/python3.11/site-packages/leaked.py")
			u.ok("run", "--", "python3", "-c", "import leaked")
		}
		file, content := wheel(t, "extra", "1.0", "pyglet")
		u.write(map[string]string{"wheels/" + file: content, "extra.txt": "--no-index\n--find-links ./wheels\nextra\n"})
		u.job(`{environment: {requirements: extra.txt}, run: "python -c 'import extra, pyglet; print(extra.VERSION)'; python -c 'import leaked'"}`)
		if s := u.try("run", image).exits(1); strings.Contains(s.stderr.String(), "building the image") {
			t.Error(s)
		} else {
			s.says("1.0\n", "No module named 'leaked'")
		}
	})
}
