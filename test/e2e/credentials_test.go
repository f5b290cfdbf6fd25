//go:build e2e && linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestCredentialsAreFoundNowhereByDefault(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		// Every credential holds this, so one search finds any form of any of them.
		mark := rand.Text()
		u.addTarget("there", "--env", "SITE_PASSWORD=site-"+mark, "--env", "HF_TOKEN=none")
		u.env = append(u.env, "HF_TOKEN=hf_"+mark, "A=a"+mark+"\r", "B=pa'ss/"+mark)
		given := map[string]string{
			"vars.txt": "WANDB_API_KEY=wb_" + mark + "\nMAX_TOKENS=512\n", "prod.env": "KEY=" + mark, ".netrc": "password " + mark,
			".aws/credentials": "aws_secret_access_key=" + mark, "kaggle.json": `{"key": "` + mark + `"}`,
			"sortie.yaml": `
secrets: [A, B]
envs: {DB_URL: "postgres://me:` + mark + `@db/x"}
run: |
  set -x
  : "$A" "$B"
  echo ${#HF_TOKEN} $MAX_TOKENS $WANDB_API_KEY $SITE_PASSWORD $DB_URL $(ls -A)
  echo "Error: $HF_TOKEN ${A%?} was refused"; exit $CODE
`,
		}
		u.write(given)
		first := u.ok("run", "--env-file", "vars.txt", "--env", "HF_TOKEN", "--env", "CODE=0")
		first.says("29 512 *** *** ***", "handled as secrets, since they look like credentials: DB_URL, HF_TOKEN, SITE_PASSWORD, WANDB_API_KEY", "left out as secrets")
		earlier := u.status().ID
		second := u.try("rerun", "--env", "CODE=3").exits(3)
		second.says("29 512 *** *** ***")
		why, failed := u.ok("why"), u.status().ID
		why.says("$CODE was")
		u.write(map[string]string{"other.yaml": "run: ls"})
		u.ok("run", "other.yaml").prints("other.yaml\n")
		u.ok("view", failed, earlier, "-o", "report.html")

		if all := first.String() + why.String() + second.stderr.String() + second.out(); strings.Contains(all, mark) {
			t.Errorf("it is in what was printed: %s", all)
		}
		if u.isInCloud() {
			u.leavesNothingBilled()
			for name, content := range u.cloud.Objects("") {
				if bytes.Contains(content, []byte(mark)) {
					t.Errorf("it is in %s", name)
				}
			}
		}
		for name := range given {
			testenv.Must(t, os.Remove(filepath.Join(u.dir, name)))
		}
		testenv.Must(t, os.Remove(filepath.Join(u.home, "targets.yaml")))
		places := []string{u.dir, u.home, u.hostPath(u.there)}
		if u.rig != nil {
			places = append(places, u.rig.Dir+"/run/state", u.rig.Dir+"/log")
		}
		for _, place := range places {
			if files := holds(place, mark); files != nil {
				t.Errorf("it is in %v", files)
			}
		}
	}, "local", "slurm", "gce")
}

func TestReportsOfOlderRunsMaskCredentials(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	var ids []string
	for i, key := range []string{"wb-hidden-one", "wb-hidden-two"} {
		u.write(map[string]string{"login.py": "login('" + key + "')\nTOKEN = 'also-hidden'\nseed = " + strings.Repeat("7", i+1) + "\n"})
		u.try("run", "--no-collect", "--env", "PLACEHOLDER="+key, "--", "echo Error: $PLACEHOLDER; test ${PLACEHOLDER##*-} = one")
		ids = append(ids, u.status().ID)
		// An earlier release stored such a variable in the plan.
		stored := u.hostPath(u.root + "/runs/" + ids[i] + "/plan.json")
		data, err := os.ReadFile(stored)
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(stored, bytes.Replace(data, []byte(`"PLACEHOLDER"`), []byte(`"WANDB_API_KEY"`), 1), 0o600))
	}
	why := u.ok("why")
	why.says("$WANDB_API_KEY was")
	u.ok("view", ids[0], ids[1], "-o", "report.html")
	report, err := os.ReadFile(filepath.Join(u.dir, "report.html"))
	testenv.Must(t, err)
	for _, key := range []string{"wb-hidden", "also-hidden"} {
		if strings.Contains(why.out()+string(report), key) {
			t.Errorf("%s is in the report or in %s", key, why)
		}
	}
	if !strings.Contains(string(report), "seed = 77") {
		t.Error("the report has no diff")
	}
}
