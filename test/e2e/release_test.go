//go:build e2e && prerelease && linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/test/testenv"
)

const (
	module = "github.com/sortie/sortie"
	// released is the version that these tests give the working tree.
	released = "0.9.1"
)

// tagWorkingTree makes a bare repository that holds this very source, tagged as a release.
func tagWorkingTree(repository string) error {
	_, err := tool("../..", []string{"GIT_DIR=" + repository}, "sh", "-ec", `
		git init -q --bare
		git --work-tree . add --all
		git --work-tree . -c user.name=test -c user.email=test@example.com commit -qm release
		git tag v`+released)
	return err
}

func dist() string { return filepath.Join(scratch, "release", "dist") }

// cutRelease runs GoReleaser in a clone, for only the platforms that can run here.
var cutRelease = sync.OnceValue(func() error {
	repository, configFile := filepath.Join(scratch, "release.git"), filepath.Join(scratch, "goreleaser.yaml")
	if err := tagWorkingTree(repository); err != nil {
		return err
	}
	var config map[string]any
	data, err := os.ReadFile("../../.goreleaser.yaml")
	if err == nil {
		err = yaml.Unmarshal(data, &config)
	}
	if err != nil {
		return err
	}
	build := config["builds"].([]any)[0].(map[string]any)
	build["targets"] = slices.DeleteFunc(build["targets"].([]any), func(target any) bool { return target != "linux_"+runtime.GOARCH && target != "windows_amd64" })
	if data, err = yaml.Marshal(config); err == nil {
		err = os.WriteFile(configFile, data, 0o644)
	}
	if err == nil {
		_, err = tool(scratch, nil, "git", "clone", "-q", repository, filepath.Dir(dist()))
	}
	if err == nil {
		_, err = tool(filepath.Dir(dist()), nil, testenv.Prefix+"/release/bin/goreleaser", "release", "--config", configFile)
	}
	return err
})

// releaseFile returns the path of one of the release's files, by the end of its name, once it has matched its checksum.
func releaseFile(t testing.TB, ending string) string {
	t.Helper()
	return releaseFileNamed(t, "sortie_"+released+"_"+ending)
}

func releaseFileNamed(t testing.TB, name string) string {
	t.Helper()
	testenv.Tools(t, "release")
	testenv.Program(t, "git")
	testenv.Must(t, cutRelease())
	data, err := os.ReadFile(filepath.Join(dist(), name))
	testenv.Must(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist(), "checksums.txt"))
	if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name); err != nil || !strings.Contains(string(checksums), line) {
		t.Fatalf("the checksums lack %s%s%v", line, checksums, err)
	}
	return filepath.Join(dist(), name)
}

// A copyOfSortie runs commands of another program than the one that the tests build.
type copyOfSortie func(args ...string) *session

// installed returns the program as this user runs it. It takes away the runner that tests share.
func (u *user) installed(program ...string) copyOfSortie {
	testenv.Must(u.t, os.RemoveAll(filepath.Join(u.home, "cache")))
	return func(args ...string) *session {
		s := u.command()
		s.cmd.Path, s.cmd.Args = program[0], slices.Concat(program, args)
		return s.start().wait()
	}
}

// isReleased checks the version, and that a source build would take its runner for its own.
func (sortie copyOfSortie) isReleased(t testing.TB, platform string) {
	t.Helper()
	v := decode[struct{ Version, Platform, Runner string }](sortie("version", "--json").exits(0))
	equal(t, "the version", fmt.Sprint(v), fmt.Sprintf("{v%s %s %s}", released, platform, runnerbuild.Builder{}.Hash()))
}

// runsAJob returns what a job on the user's cluster has printed.
func (sortie copyOfSortie) runsAJob(u *user) *session {
	u.t.Helper()
	u.job("run: echo $SLURM_JOB_ID >job")
	s := sortie("run").exits(0)
	equal(u.t, "the file that came home", u.collected("work/job"), u.status().NativeID+"\n")

	mustTool(u.t, "", nil, "cmp", u.hostPath(u.root+"/bin/"+runnerName()), filepath.Join(runners(), runnerName()))
	return s
}

func TestLinuxArchiveNeedsNoGo(t *testing.T) {
	t.Parallel()
	archive, folder := releaseFile(t, "linux_"+runtime.GOARCH+".tar.gz"), t.TempDir()
	mustTool(t, folder, nil, "tar", "-xzf", archive)
	testenv.Must(t, os.Symlink(testenv.Program(t, "ssh"), filepath.Join(folder, "ssh")))

	u := newUserOf(t, ownRig(t), "slurm")
	u.env = append(u.env, "PATH="+folder, "GOROOT=/nowhere") // with which a Go in its usual place cannot start either
	sortie := u.installed(filepath.Join(folder, "sortie"))
	sortie.isReleased(t, "linux/"+runtime.GOARCH)
	if s := sortie.runsAJob(u); strings.Contains(s.stderr.String(), "compiling") {
		t.Error(s)
	}
	for shell, file := range map[string]string{"bash": "sortie.bash", "zsh": "sortie.zsh", "fish": "sortie.fish", "powershell": "sortie.ps1"} {
		sortie("completion", shell).prints(mustTool(t, folder, nil, "cat", "completions/"+file))
	}
}

func TestReleasedClientIsSmall(t *testing.T) {
	t.Parallel()
	const most = 40_000_000
	archive, folder := releaseFile(t, "linux_"+runtime.GOARCH+".tar.gz"), t.TempDir()
	mustTool(t, folder, nil, "tar", "-xzf", archive)
	info, err := os.Stat(filepath.Join(folder, "sortie"))
	testenv.Must(t, err)
	t.Logf("the client has %d bytes", info.Size())
	if info.Size() > most {
		t.Errorf("that is over %d", most)
	}
}

func TestReleaseHasBothRunnersBuiltIn(t *testing.T) {
	t.Parallel()
	archive, folder := releaseFile(t, "linux_"+runtime.GOARCH+".tar.gz"), t.TempDir()
	mustTool(t, folder, nil, "tar", "-xzf", archive)
	for arch, machine := range map[string]string{"x86_64": "\x3e\x00", "aarch64": "\xb7\x00"} {
		// This ssh stands for a host that asks for the runner and keeps the start of it.
		u := newUser(t, "local")
		u.write(map[string]string{
			"ssh":   "#!/bin/sh\nexec sh\n",
			"uname": "#!/bin/sh\ncase $1 in -s) echo Linux ;; *) echo " + arch + " ;; esac\n",
			"mv":    "#!/bin/sh\nhead -c 20 \"$2\" >" + u.dir + "/header; exit 1\n",
		})
		u.env = append(u.env, "PATH="+u.dir+":/usr/bin:/bin", "GOROOT=/nowhere", "HOME="+u.there, "TMPDIR="+u.there)
		u.installed(filepath.Join(folder, "sortie"))("target", "add", "far", "--kind", "ssh", "--host", "far").says("cannot install sortie's runner")
		header := mustTool(t, u.dir, nil, "cat", "header")
		equal(t, "the format and machine of the runner for "+arch, header[:4]+header[18:], "\x7fELF"+machine)
	}
}

func TestDebianPackage(t *testing.T) {
	t.Parallel()
	dpkg := testenv.Program(t, "dpkg-deb")
	deb, root := releaseFile(t, runtime.GOARCH+".deb"), t.TempDir()
	equal(t, "its fields", mustTool(t, "", nil, dpkg, "--field", deb, "Package", "Version", "Architecture", "Depends"),
		"Package: sortie\nVersion: "+released+"\nArchitecture: "+runtime.GOARCH+"\n")
	mustTool(t, "", nil, dpkg, "--extract", deb, root)
	equal(t, "its files", sortedLines(mustTool(t, root, nil, "find", ".", "-type", "f", "-printf", "%P %m\n")), `usr/bin/sortie 755
usr/share/bash-completion/completions/sortie 644
usr/share/doc/sortie/copyright 644
usr/share/fish/vendor_completions.d/sortie.fish 644
usr/share/zsh/vendor-completions/_sortie 644
`)
	sortie := newUser(t, "local").installed(root + "/usr/bin/sortie")
	sortie.isReleased(t, "linux/"+runtime.GOARCH)
	sortie("completion", "bash").prints(mustTool(t, root, nil, "cat", "usr/share/bash-completion/completions/sortie"))
}

func TestGoInstallFromGitNeedsNeitherCloneNorNetworkAfterwards(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "git")
	u, repository, gopath := newUserOf(t, ownRig(t), "slurm"), filepath.Join(t.TempDir(), "sortie.git"), t.TempDir()
	testenv.Must(t, tagWorkingTree(repository))

	// An empty module cache, filled from this machine's own, gets only what a new user's would.
	mustTool(t, "../..", nil, "go", "mod", "download")
	proxy := "file://" + strings.TrimSpace(mustTool(t, "", nil, "go", "env", "GOMODCACHE")) + "/cache/download"
	u.env = append(u.env, "GOPATH="+gopath, "GOMODCACHE="+gopath+"/modules", "GOBIN="+gopath, "GOSUMDB=off", "GOPROXY=off")
	mustTool(t, gopath, slices.Concat(u.env, []string{
		"GOPROXY=" + proxy, "GOPRIVATE=" + module, "GONOPROXY=" + module, "GOFLAGS=-modcacherw", "CGO_ENABLED=0", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}), "go", slices.Concat([]string{"install"}, runnerbuild.BuildFlags, []string{module + "/cmd/sortie@v" + released})...) // the flags spare a compile of every dependency
	for _, source := range []string{repository, gopath + "/modules/cache/vcs", gopath + "/modules/" + module + "@v" + released} {
		mustTool(t, "", nil, "rm", "-r", source)
	}

	sortie := u.installed(gopath + "/sortie")
	sortie.isReleased(t, "linux/"+runtime.GOARCH)
	sortie.runsAJob(u).says("compiling sortie's runner")
}

func TestReadmeTakesACloneToAModelAndAProgram(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	testenv.Program(t, "git")
	u := newUser(t, "local")
	testenv.Must(t, tagWorkingTree(u.there+"/sortie.git"))
	mustTool(t, u.dir, nil, "git", "clone", "-q", u.there+"/sortie.git", ".")
	script := regexp.MustCompile(`(?m)^go test .*`).ReplaceAllString(readmeBlock(t, "From a clone"), "") // which is running this
	mustTool(t, u.dir, append(u.env, "SORTIE_HOME="+u.home, "GOBIN="+u.there), "sh", "-ec", script)
	equal(t, "models", mustTool(t, u.dir, nil, "find", ".", "-path", "*/sortie-runs/*", "-name", "model.json", "-printf", "%f"), "model.json")
	u.installed(u.there + "/sortie")("status").exits(0).says("succeeded")
}
