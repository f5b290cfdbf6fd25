//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

// scratch holds the program under test, where every node of a rig can see it too.
var scratch string

// runners holds the compiled runner once some user has needed it, to spare the others that wait.
func runners() string { return filepath.Join(scratch, "runners") }

// compileRunner spares tests that start together from each compiling it.
var compileRunner = sync.OnceValue(func() error {
	_, err := runnerbuild.Builder{CacheDir: runners(), Announce: func(string) {}}.Binary(context.Background(), runtime.GOARCH)
	return err
})

func binary() string { return filepath.Join(scratch, "sortie") }

// quickBinary never has the race detector, which makes each command several times as costly.
func quickBinary() string { return binary() + "-quick" }

func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(mostAtOnce)); err != nil {
		panic(err)
	}
	flag.Parse()
	code, err := runAll(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runAll(m *testing.M) (code int, err error) {
	if scratch, err = os.MkdirTemp("", "sortie-e2e-"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	info, _ := debug.ReadBuildInfo()
	race := os.Getenv("TEST_RACE") != "" || slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if err := buildClients(race); err != nil {
		return 0, err
	}

	code = m.Run()
	browser.Close()
	races, _ := filepath.Glob(filepath.Join(scratch, "race.*"))
	for _, file := range races { // a detached runner has nobody else to tell
		report, _ := os.ReadFile(file)
		err = errors.Join(err, errors.New(string(report)))
	}
	if sharedRig != nil {
		err = errors.Join(err, sharedRig.Down())
	}
	return code, err
}

// buildClient uses the runner's flags, so that what the two import is compiled once.
func buildClient(path string, flags ...string) error {
	cgo := "CGO_ENABLED=0"
	if slices.Contains(flags, "-race") {
		cgo = "CGO_ENABLED=1"
	}
	_, err := tool("", []string{cgo}, "go", slices.Concat([]string{"build", "-ldflags=-w", "-o", path}, runnerbuild.BuildFlags, flags, []string{"../../cmd/sortie"})...)
	return err
}

func buildClients(race bool) error {
	if err := buildClient(quickBinary()); err != nil {
		return err
	}
	if race {
		return buildClient(binary(), "-race")
	}
	return os.Link(quickBinary(), binary())
}

var sharedRig *slurmrig.Rig

var startSharedRig = sync.OnceValue(func() (err error) {
	sharedRig, err = startRig()
	return err
})

// theRig returns the cluster that most tests share.
func theRig(t testing.TB) *slurmrig.Rig {
	t.Helper()
	requireRig(t, startSharedRig())
	return sharedRig
}

// ownRig starts a cluster for a test that breaks things, or needs other settings.
func ownRig(t testing.TB, settings ...string) *slurmrig.Rig {
	t.Helper()
	awaitTurn(t)
	r, err := startRig(settings...)
	requireRig(t, err)
	t.Cleanup(func() { testenv.Must(t, r.Down()) })
	return r
}

func requireRig(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, slurmrig.ErrUnavailable) {
		testenv.Lacks(t, err.Error())
	}
	testenv.Must(t, err)
}

// fakeGPUs stands in for nvidia-smi. Tests that must not share its GPUs set GPU_SET.
const fakeGPUs = `#!/bin/sh
case ${SLURMD_NODENAME-} in c?) echo "No devices were found"; exit 6 ;; esac
case $1 in *utilization*) exec printf '0, GPU-a, 80 %%, 30720 MiB, 81920 MiB\n1, GPU-b, 0 %%, 4 MiB, 81920 MiB\n' ;; esac
echo "0, GPU-${GPU_SET:-rig}-a, NVIDIA A100-SXM4-80GB"
echo "1, GPU-${GPU_SET:-rig}-b, NVIDIA A100-SXM4-80GB"
`

// prepareLogins makes every login noisy, as on a real site, keeps Ray from asking clouds who it is, and has images compressed quickly.
const prepareLogins = `
cd /home/alice
printf 'echo "Welcome to the cluster"; echo "quota: 97%%" >&2; printf "no newline"\nPATH=/opt/gpus:$PATH\n' >.bashrc
printf '. ~/.bashrc\necho "Broken conda" >&2\nexport FROM_PROFILE=yes SCRATCH=/home/alice/scratch\n' >.profile
echo 'export APPTAINER_MKSQUASHFS_ARGS="-Xcompression-level 1"' >>.profile
echo '{}' >ray_bootstrap_config.yaml
chown alice: .bashrc .profile
mkdir /opt/gpus /opt/bin
cat >/opt/gpus/nvidia-smi
chmod 755 /opt/gpus/nvidia-smi
`

func startRig(settings ...string) (*slurmrig.Rig, error) {
	if _, err := os.Stat(testenv.Prefix + "/apptainer"); err == nil {
		settings = append(settings, "RIG_APPTAINER="+testenv.Prefix+"/apptainer")
	}
	r, err := slurmrig.Up(settings...)
	if err != nil {
		return nil, err
	}
	cmd := r.Command("login", prepareLogins)
	cmd.Stdin = strings.NewReader(fakeGPUs)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %s", err, output), r.Down())
	}
	if err := exec.Command("install", "-m", "755", binary(), quickBinary(), r.HostPath("/opt/bin")).Run(); err != nil {
		return nil, errors.Join(err, r.Down())
	}
	return r, nil
}
