//go:build unix

package image

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func imageFor(t *testing.T, arch string) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch})
	testenv.Must(t, err)
	return image
}

func fileImage(format, path string) plan.Image {
	return plan.Image{Given: path, Format: format, Data: plan.Data{Here: text.Raw(path)}}
}

// testCloud has one registry, which wants a password.
type testCloud struct{ *httptest.Server }

func newTestCloud(t *testing.T) testCloud {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "password" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return testCloud{server}
}

func (c testCloud) Routed() http.RoundTripper { return c.Client().Transport }

func (testCloud) Login(string) (user, password string, ok bool) { return "user", "password", true }

func TestAnArchiveIsPushedAndFoundAgain(t *testing.T) {
	cloud := newTestCloud(t)
	archive := t.TempDir() + "/image.tar"
	testenv.Must(t, tarball.WriteToFile(archive, name.MustParseReference("a:b"), imageFor(t, "arm64")))
	source, err := Find(t.Context(), fileImage(plan.DockerArchive, archive), "", "arm64", cloud)
	testenv.Must(t, err)
	to := Destination{Repository: cloud.Listener.Addr().String() + "/images", Tag: "new", Clouds: cloud}
	pushed, err := source.Push(t.Context(), to, t.TempDir())
	testenv.Must(t, err)

	inRegistry := plan.Image{Given: "docker://" + pushed, Format: plan.Registry}
	found, err := Find(t.Context(), inRegistry, "", "arm64", cloud)
	testenv.Must(t, err)
	if found.Ref != pushed || found.Public {
		t.Errorf("%s is found as %+v", pushed, found)
	}
	if _, err := Find(t.Context(), inRegistry, "", "amd64", cloud); !problem.Has(err, problem.ExecFormat) {
		t.Errorf("another architecture gives %v", err)
	}

	inRegistry.Given = "docker://" + to.Repository + ":typo"
	_, err = Find(t.Context(), inRegistry, "", "arm64", cloud)
	if err == nil || problem.First(err).Fix != "check its name and its tag" {
		t.Errorf("a wrong tag gives %v", err)
	}
}

func TestAnOCIFolderGivesTheTargetsArchitecture(t *testing.T) {
	var inner v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		platform := v1.Descriptor{Platform: &v1.Platform{Architecture: arch}}
		inner = mutate.AppendManifests(inner, mutate.IndexAddendum{Add: imageFor(t, arch), Descriptor: platform})
	}
	dir := t.TempDir()
	_, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: inner}))
	testenv.Must(t, err)

	_, err = Find(t.Context(), fileImage(plan.OCIFolder, dir), "", "arm64", nil)
	testenv.Must(t, err)
	for _, c := range []struct {
		image plan.Image
		want  string
	}{
		{fileImage(plan.OCIFolder, dir), problem.ExecFormat},
		{fileImage(plan.DockerArchive, dir+"/index.json"), problem.ImagePullFailed},
		{fileImage(plan.DockerArchive, dir+"/missing"), problem.FileNotFound},
	} {
		if _, err := Find(t.Context(), c.image, "", "riscv64", nil); !problem.Has(err, c.want) {
			t.Errorf("%s gives %v, want %s", c.image.Given, err, c.want)
		}
	}
}

func TestADockerfileIsBuiltByTheEngineHere(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{"Dockerfile": ""})
	t.Setenv("PATH", dir)
	dockerfile := fileImage(plan.Dockerfile, dir+"/Dockerfile")
	source, err := Find(t.Context(), dockerfile, dir, "amd64", nil)
	if !problem.Has(err, problem.NoContainerEngine) || !source.Unbuilt {
		t.Errorf("with no engine it gives %+v, %v", source, err)
	}

	const engine = "#!/bin/sh\ncase $1 in\nbuild) echo abc >\"$5\" ;;\nimage) echo \"$5 amd64 7\" ;;\nesac\n"
	testenv.Write(t, dir, map[string]string{"podman": engine})
	source, err = Find(t.Context(), dockerfile, dir, "amd64", nil)
	testenv.Must(t, err)
	testenv.Must(t, source.Build(t.Context(), io.Discard))
	if source.Digest != "sha256:abc" || source.Size != 7 {
		t.Errorf("the built image is %+v", source)
	}

	testenv.Write(t, dir, map[string]string{"podman": "#!/bin/sh\necho no such base >&2\nexit 1\n"})
	err = source.Build(t.Context(), io.Discard)
	if !problem.Has(err, problem.PackageBuildFailed) || !strings.HasSuffix(err.Error(), ": no such base") {
		t.Errorf("a failed build gives %v", err)
	}
}
