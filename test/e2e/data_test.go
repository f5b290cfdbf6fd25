//go:build e2e && linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestInputs(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		outside := testenv.Dir(t, map[string]string{"labels.csv": "labels\n"})
		testenv.Write(t, u.hostPath(u.there), map[string]string{"shared/x": "already there\n"})
		u.write(map[string]string{".gitignore": "data/\n", "data/a/b.txt": "nested\n", "data/none": "", "data/run.sh": "#!/bin/sh\necho runs"})
		u.ok("check", "--", "true").says("inputs: {data: ./data}")
		u.job(`
inputs: {data: ./data, my-labels: ` + outside + `/labels.csv, shared: "target:` + u.there + `/shared"}
limits: {snapshot_files: 2}
run: |
  cat data/a/b.txt "$SORTIE_INPUT_DATA/a/b.txt" data/none "$SORTIE_INPUT_MY_LABELS" "$SORTIE_INPUT_SHARED/x"; data/run.sh
  ls -ld data/a data/a/b.txt | cut -c -10; basename "$SORTIE_INPUT_MY_LABELS"
`)
		const want = "nested\nnested\nlabels\nalready there\nruns\ndr-xr-xr-x\n-r--r--r--\nlabels.csv\n"
		u.ok("run").prints(want).says("it wrote no files")
		u.ok("rerun").prints(want)
		u.try("rerun", "--", "echo spoilt >> data/a/b.txt") // which only root can
		u.ok("run").prints(want)
	})
}

func TestInputsAreSentOnceAndKeptOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.addTarget("there", "--cache", u.there+"/cache")
	large := make([]byte, 80<<20)
	_, _ = rand.Read(large)
	u.write(map[string]string{"data/large": string(large), "data/small": "one", "sortie.yaml": "{inputs: {data: data}, run: cat data/small; wc -c < data/large}"})
	u.ok("check")

	sent := func(want string) int64 {
		before := u.link.sent.Load()
		u.ok("run").prints(want + "83886080\n")
		return u.link.sent.Load() - before
	}
	// At most eight chunks of 8 MiB travel at once, so the tenth means that two have arrived.
	u.link.cutAfter.Store(76 << 20)
	if n := sent("one"); n > (76+64+2)<<20 {
		t.Errorf("sent %d bytes, so the upload began again after the cut", n)
	}
	u.write(map[string]string{"data/small": "two"})
	if n := sent("two"); n > 100_000 {
		t.Errorf("sent %d bytes after a small edit", n)
	}
	megabytes := func() string { return strings.Fields(u.admin("login", "du -sm --apparent-size "+u.there+"/cache"))[0] }
	equal(t, "megabytes kept for two versions", megabytes(), "81")
	u.ok("rerun", "--on", "local").prints("two83886080\n")

	for _, r := range u.list() {
		u.ok("rm", r.ID)
	}
	u.ok("gc", "--older-than", "0s")
	equal(t, "megabytes after gc", megabytes(), "1")
}

// holds lists the files below dir that contain text.
func holds(dir, text string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); strings.Contains(string(data), text) {
				files = append(files, path)
			}
		}
		return nil
	})
	return files
}

func TestSecretIsFoundNowhereAfterwards(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		value := rand.Text()
		u.env = append(u.env, "TOKEN="+value)
		wait, finish := u.gate("finish")
		u.job(`
secrets: [TOKEN]
setup: echo setup $TOKEN
run: printf %s ${TOKEN:0:9}; sleep 0.5; echo ${TOKEN:9} ${#TOKEN}; ` + wait)
		request := u.ok("check").out()
		id := u.submit()
		u.awaitLog("setup ***\n*** 26\n", 1)
		for pid := range u.processesOf(id) {
			if cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(cmdline)+request, value) {
				t.Errorf("it is in %q or in the request", cmdline)
			}
		}
		finish()
		u.ok("wait")
		u.ok("collect")

		// A run that never starts has no runner to delete it.
		if u.kind == "slurm" {
			u.addTarget("there", "--sbatch-option=--hold")
			u.submit()
			u.ok("cancel")
		}
		if u.isInCloud() {
			u.leavesNothingBilled()
			for name, content := range u.cloud.Objects("") {
				if bytes.Contains(content, []byte(value)) {
					t.Errorf("it is in %s", name)
				}
			}
		}
		places := []string{u.dir, u.hostPath(u.there)}
		if !u.onLogin {
			places = append(places, u.home)
		}
		if u.rig != nil { // the scheduler's own state
			places = append(places, u.rig.Dir+"/run/state", u.rig.Dir+"/log")
		}
		for _, place := range places {
			if files := holds(place, value); files != nil {
				t.Errorf("it is in %v", files)
			}
		}
	}, append(kinds, "login/slurm")...)
}

func TestDeadDisplayNeverReachesAJob(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.env = append(u.env, "DISPLAY=:4242")
	u.ok("run", "--", "echo ${DISPLAY-none}").prints("none\n")
}
