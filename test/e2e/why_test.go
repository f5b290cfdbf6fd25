//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/test/testenv"
)

// diagnosed checks the latest run's cause, and that the rest of its diagnosis has the texts.
func (u *user) diagnosed(cause string, texts ...string) {
	u.t.Helper()
	s := u.ok("why", "--json")
	v := decode[client.Verdict](s)
	if v.Cause != cause || cause != "none" && (len(v.Evidence) == 0 || v.Fix == "") {
		u.t.Fatalf("want %s, but %s\n%s", cause, s, u.try("logs"))
	}
	u.ok("why").says(texts...)
}

func TestCausesProvokedForReal(t *testing.T) {
	t.Parallel()
	python := func(code string) map[string]string { return map[string]string{"train.py": code} }
	for _, c := range []struct {
		cause, kind, job string
		files            map[string]string
		says             []string
	}{
		{"bad-arguments", "slurm", "run: python3 train.py --actors=$ACTORS", python("import argparse\np = argparse.ArgumentParser(); p.add_argument('--actors', type=int); p.parse_args()"),
			[]string{"--actors got an empty value", "$ACTORS is not set in this job", "evidence: main/0:2  train.py: error"}},
		{"file-not-found", "ssh", "run: python3 train.py", map[string]string{"train.py": "open('conf/a.json')", ".gitignore": "*.pyc\n*.json\n", "conf/a.json": "{}"},
			[]string{"conf/a.json is on this machine, and was not sent", ".gitignore:2 (*.json)", "!conf/a.json"}},
		{"file-not-found", "local", "run: git -C . rev-parse HEAD", nil, []string{"$SORTIE_GIT_COMMIT"}},
		{"python-module-missing", "local", "{run: python3 train.py, environment: {requirements: r.txt}}", map[string]string{"train.py": "import sklearn", "r.txt": "# scikit-learn\n"},
			[]string{"r.txt does not list scikit-learn"}},
		{"python-module-missing", "local", "run: python3 train.py", map[string]string{"train.py": "import gymnasium_robotics", "requirements.txt": "Gymnasium-Robotics>=1"},
			[]string{"environment: {requirements: requirements.txt}"}},
		{"r-package-missing", "slurm", "run: Rscript -e 'library(keras3)'", nil, []string{"keras3"}},
		{"command-not-found", "local", "run: true > x; trian --fast", nil, []string{"trian"}},
		{"permission-denied", "ssh", "run: python3 train.py", python("open('/etc/model.pt', 'w')"), []string{"/etc/model.pt"}},
		{"crlf-script", "local", "run: printf '#!/bin/sh\\r\\ntrue\\r\\n' > s; chmod +x s; env -i bash -c 'bash -e s'", nil, nil},
		{"exec-format", "local", "run: python3 train.py", python("import os, subprocess\nopen('b', 'wb').write(b'\\x7fELF' + bytes(60)); os.chmod('b', 0o755); subprocess.run('./b')"), nil},
		{"shared-library-missing", "local", "run: python3 train.py", python("import ctypes\nctypes.CDLL('libmujoco.so.9')"), []string{"libmujoco.so.9"}},
		{"port-in-use", "local", "run: python3 train.py", python("import socket\na = socket.create_server(('127.0.0.1', 0))\nsocket.create_server(a.getsockname())"), nil},
		{"too-many-open-files", "local", "{setup: ulimit -n 50, run: python3 train.py}", python("files = [open(__file__) for _ in range(99)]"), nil},
		{"disk-full", "local", "run: python3 train.py", python("with open('/dev/full', 'w') as f:\n    f.write('weights')"), nil},
		{"no-network", "slurm", "run: python3 train.py", python("import socket\nsocket.create_connection(('10.99.0.1', 80))"), nil}, // the rig has no route there
		{"no-display", "slurm", "run: python3 train.py", python("import ctypes\nx = ctypes.CDLL('libX11.so.6')\nassert x.XOpenDisplay(None), 'cannot open display'"), []string{"the job has no `display:`"}},
		{"host-oom", "slurm", "{run: python3 train.py, resources: {memory: 200MB}}", python("import time\nx = b'x' * (400 << 20)\ntime.sleep(600)"), []string{" of 200 MB", "--mem 400MB"}},
		{"time-limit", "local", "{run: sleep 600, resources: {time: 2s}}", nil, []string{"evidence: sortie  reached its time limit of 2s"}},
		{"package-build-failed", "local", "{run: 'true', environment: {requirements: r.txt}}", map[string]string{"r.txt": "nowhere"}, []string{"evidence: build/0:"}},
		{"user-exception", "local", "run: python3 train.py", python("try:\n    import apex\nexcept ImportError as e:\n    print('WARNING:', e)\n{}['lr']"), []string{"KeyError: 'lr'", `train.py", line 5`}},
		{"native-crash", "local", "run: python3 train.py", python("import ctypes\nprint('ERROR: no cache', flush=True)\nctypes.string_at(0)"), []string{"segmentation fault"}},
		{"unknown", "local", "run: kill -KILL $$", nil, []string{"probably not for memory"}},
		{"unknown", "local", "run: echo step 1; exit 3", nil, []string{"its log does not say why"}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, "python3")
			u := newUser(t, c.kind)
			u.addTarget("there", u.withIndex()...)
			u.write(c.files)
			u.job(c.job)
			u.try("run").says("cause:    " + c.cause + ": ")
			u.diagnosed(c.cause, c.says...)
		})
	}
}

func TestGPUThatWasNotAskedFor(t *testing.T) {
	t.Parallel()
	u := withExample(t, "slurm", "hello", "torch")
	u.try("run", "--mem", "3GB", "--", "python", "-c", "import torch; torch.load(__import__('io').BytesIO(b''), map_location=torch.zeros(1).cuda().device)").exits(1)
	u.diagnosed("gpu-not-visible", "the job asked for none", "--gpus 1")
}

func TestWhoFellFirstIsTheCause(t *testing.T) {
	everywhere(t, func(_ *testing.T, u *user) {
		report, awaitAll := u.rollCall(4)
		u.job(fmt.Sprintf(`
roles:
  learner: {primary: true, run: "trap 'echo OSError: [Errno 28] No space left on device; exit 1' TERM; %[1]s; sleep 600 & wait"}
  actor:
    procs_per_node: 3
    run: |
      echo 'E tensorflow/stream_executor/cuda/cuda_driver.cc:318] failed call to cuInit: UNKNOWN ERROR (303)'
      %[1]s; [ $SORTIE_INDEX = 2 ] || exec sleep 600
      %[2]s; python3 -c '1 / 0'`, report, awaitAll))
		u.submit()
		u.try("wait").exits(1).says("cause:    user-exception", "evidence: actor/2:", "ZeroDivisionError", `harmless: "failed call to cuInit"`, "3 logs of actor")
	}, withReleaseKinds("local", "slurm", "vertex")...)
}

func TestWhatChangedSinceTheLastSuccess(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.write(map[string]string{"train.sh": "echo 'Error: not one'", "same": "", "sortie.yaml": "run: sh train.sh"})
	u.ok("run", "--env", "LR=1")
	u.diagnosed("none", "the job succeeded")
	good := u.status().ID
	u.write(map[string]string{"train.sh": "exit 1", "new": ""})
	u.try("run", "--env", "LR=2").says("changed:  since run " + good + ` succeeded: new, train.sh; $LR was "1" and is "2"`)
}

func TestAnUpgradeThatBreaksAnotherPackageIsNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	venv := u.there + "/venv"
	u.job("{setup: 'test -d " + venv + " || python3 -m venv --without-pip " + venv + "; . " + venv + "/bin/activate; python install.py', run: python train.py}")
	// What is installed changes after the first run and outside the project, as it does when someone upgrades a shared environment.
	u.write(map[string]string{"train.py": "import tuner\ntuner.fit()", "install.py": `import pathlib, shutil, site, sys
top = pathlib.Path(site.getsitepackages()[0])
is_new = pathlib.Path(sys.prefix, "upgraded").exists()
shutil.rmtree(top)
(top / "tuner-1.0.dist-info").mkdir(parents=True)
(top / ("models-2.0.dist-info" if is_new else "models-1.0.dist-info")).mkdir()
(top / "tuner.py").write_text("import models\ndef fit():\n    models.load(fast=True)")
(top / "models.py").write_text("def load(): pass" if is_new else "def load(fast): pass")
pathlib.Path(sys.prefix, "upgraded").touch()`})
	u.ok("run")
	u.try("run").says("python-version-conflict: tuner makes a call", "(tuner 1.0)", "pin models==1.0", "succeeded: models was 1.0 and is 2.0")
}

func TestLogsAreReadWhereTheyAre(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	testenv.Write(t, u.home, map[string]string{"rules/site.yaml": "\ufeff- id: tape\r\n  cause: file-not-found\r\n  match: ['is on tape (?P<tape>\\w+)']\r\n  summary: it is on ${tape}\r\n  fix: recall it\r\n"})
	u.submit("--", "seq 3000000; echo 'data is on tape T7'; exit 1")
	u.try("wait")
	before := u.link.received.Load()
	u.diagnosed("file-not-found", "it is on T7", "main/0:3000001", "recall it")
	if n := u.link.received.Load() - before; n > 200_000 {
		t.Errorf("%d bytes came over the link", n)
	}
	testenv.Write(t, u.home, map[string]string{"rules/site.yaml": "- {id: x, cause: tape, match: ['(']}"})
	u.ok("why").says("warning: ", "site.yaml: rule 1 (x)", "cause:    unknown")
}

func TestWhyOnAnyLog(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"empty": "", "rank0": "ConnectionResetError: [Errno 104] Connection reset by peer\n", "rank1": "\x1b[31mRuntimeError: CUDA out of memory. \xff\x1b[2J\r\n"})
	u.ok("why", "--log", "rank0", "rank1").says("cause:    cuda-oom", "evidence: rank1:1  RuntimeError: CUDA out of memory.")
	u.ok("why", "--log", "rank1", "--exit-code", "0").says("cause:    none")
	u.ok("why", "--log", "empty").says("cause:    none")
	u.ok("why", "--log", "empty", "--exit-code", "1").says("cause:    unknown")
	piped := u.command("why", "--json", "--log", "-")
	piped.cmd.Stdin = strings.NewReader("sh: 1: trian: not found\n")
	equal(t, "the evidence", fmt.Sprint(decode[client.Verdict](piped.start().wait()).Evidence), "[{stdin 1 sh: 1: trian: not found}]")
	u.try("why", "--log", "missing").exits(1).says("missing")
	u.try("why", "rank0").exits(1).says("sortie why --log rank0")
	u.try("why", "--exit-code", "1").exits(2)
	if entries, _ := os.ReadDir(u.home + "/index"); entries != nil {
		t.Errorf("it has stored %v", entries)
	}
}

func TestStatusShowsPeakUse(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.withGPUs()
	// Two children share what their parent filled, which must count once.
	u.write(map[string]string{"train.py": "import os, time\nx = b'x' * (300 << 20)\nos.fork(); os.fork()\nend = time.time() + 4\nwhile time.time() < end: pass"})
	u.ok("run", "--mem", "1GB", "--cpus", "8", "--gpus", "1", "--", testenv.Program(t, "python3"), "train.py")
	if peak := u.status().Roles[0].Peak; peak.Memory < 300<<20 || peak.Memory > 450<<20 || peak.CPUs <= 0 || peak.CPUs > 5 {
		t.Errorf("the peak is %+v", peak)
	}
	u.ok("status").says("MB of 1 GB", " of 8", "30 GB of 80 GB", "80% on average")
}
