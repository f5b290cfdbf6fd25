//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// readmeBlock returns the README's first commands after some words.
func readmeBlock(t *testing.T, after string) string {
	readme, err := os.ReadFile("../../README.md")
	testenv.Must(t, err)
	_, rest, _ := strings.Cut(string(readme), after)
	return strings.TrimPrefix(strings.Split(rest, "```")[1], "sh\n")
}

func TestThreeCommandsOfTheReadmeBringASlurmRunHome(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	testenv.Must(t, os.Remove(filepath.Join(u.home, "targets.yaml")))
	u.write(map[string]string{"train.py": "open('model.txt', 'w').write('weights')\n"})
	lines := regexp.MustCompile(`(?m)^sortie ([^#\n]+)`).FindAllStringSubmatch(readmeBlock(t, "in your own project"), -1)
	equal(t, "commands", len(lines), 3)
	for _, line := range lines {
		args := strings.Fields(line[1])
		if args[0] == "target" { // what ~/.ssh/config would say of cedar
			args = append(args, "--host", "login", "--ssh-args", "-F "+u.rig.SSHConfig(), "--root", u.root)
		}
		u.ok(args...)
	}
	equal(t, "the model", u.collected("work/model.txt"), "weights")
	equal(t, "the target", u.status().Target, "cedar")
}
