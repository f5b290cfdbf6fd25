//go:build e2e && linux

package e2e

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestPathsOnTheTargetUseItsVariables(t *testing.T) {
	t.Parallel()
	u := withEngine(t, "slurm")
	u.addTarget("there", "--module", "apptainer", "--env", "SETS="+u.there+"/sets")
	testenv.Write(t, u.hostPath(u.there), map[string]string{"sets/mnist/x": "digits\n"})
	u.write(map[string]string{"data/mnist/sample": "", "data/notes": ""})

	const inputs = "inputs: {home: 'target:$HOME', set: {from: 'target:${SETS}/mnist', at: data/mnist}}\n"
	u.job(inputs + "run: echo $SORTIE_INPUT_HOME; ls data/mnist/ data/notes")
	u.ok("run").prints("/home/alice\ndata/notes\n\ndata/mnist/:\nx\n").says("it wrote no files")

	u.saveImage("image.tar", busybox(t, "", runtime.GOARCH))
	u.job(inputs + "image: image.tar\nmounts: {/sets: '$SETS:ro'}\nrun: cat data/mnist/x /sets/mnist/x; touch made")
	u.ok("run").prints("digits\ndigits\n")

	u.job("{inputs: {a: 'target:$UNSET/a', b: 'target:$SETS/b'}, run: 'true'}")
	u.finds(nil, "error bad-value uses $UNSET, which is not set", "error file-not-found $SETS/b ("+u.there+"/sets/b)")
}

func TestAColleaguesGPUIsLeftAlone(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local", "--busy-gpus", "wait")
	loads := u.there + "/loads"
	setLoads := func(first string) {
		lines := "0, GPU-" + loads + "0, " + first + ", 24000 MiB\n1, GPU-" + loads + "1, 0 %, 4 MiB, 24000 MiB\n"
		testenv.Write(t, u.there, map[string]string{"loads": lines})
	}
	tools := testenv.Dir(t, map[string]string{"nvidia-smi": "#!/bin/sh\n" +
		"case $1 in *utilization*) cat " + loads + " ;; *) cut -d, -f1,2 " + loads + " | sed 's/$/, A100/' ;; esac\n"})
	u.env = append(u.env, "PATH="+tools+":"+os.Getenv("PATH"))
	u.job("run: echo $CUDA_VISIBLE_DEVICES")

	setLoads("97 %, 20000 MiB")
	u.ok("run", "--gpus", "1").prints("1\n")
	both := u.start("run", "--gpus", "2").awaits("other programs are using 1 of the 2")
	setLoads("0 %, 4 MiB")
	both.wait().exits(0).prints("0,1\n")
}

func TestBuildsFollowASiteThatHasSetUpOnlyPip(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.withIndex()
	testenv.Write(t, u.hostPath(u.there), map[string]string{
		"pip.conf":                            "[install]\nno-index = true\nfind-links = " + u.there + "/wheels\n",
		"module/gamma.py":                     "",
		"module/gamma-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: gamma\nVersion: 1.0\n",
	})
	site := strings.NewReplacer("THERE", u.there, "UV", testenv.Tools(t, "installers")).
		Replace("export PIP_CONFIG_FILE=THERE/pip.conf PYTHONPATH=THERE/module PATH=UV:$PATH")
	u.addTarget("there", "--setup", site, "--env", "UV_OFFLINE=1")
	u.write(map[string]string{"r.txt": "alpha==2.0\ngamma\n"})
	u.job("{environment: {requirements: r.txt}, run: python -c 'import alpha; import gamma; print(alpha.VERSION)'}")
	u.ok("run").prints("2.0\n")

	u.addTarget("there", "--setup", site, "--env", "UV_OFFLINE=1", "--installer", "uv")
	u.try("run").exits(125).says("No solution found")
}
