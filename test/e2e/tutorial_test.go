//go:build e2e && prerelease && linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

var updateTranscripts = flag.Bool("update", false, "write what the commands print into README.md and docs/tutorial.md")

// codeBlock matches a block of a page, and gives its language and its text.
var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// fileHeading matches the comment with which a block names the file that it is.
var fileHeading = regexp.MustCompile(`^# (\S+\.\w+)\n`)

// A reader follows a page at a laptop whose ssh knows a cluster as cedar.
type reader struct {
	*user
	// exitCodes has the commands that the page means to fail.
	exitCodes map[string]int
}

// newReader makes a reader with a project folder of this name, no targets, and a cluster that nobody else uses.
func newReader(t *testing.T, project string) *reader {
	u := newUserOf(t, ownRig(t), "slurm")
	testenv.Must(t, os.Remove(filepath.Join(u.home, "targets.yaml")))
	u.admin("login", "install -d -o alice /home/alice/scratch")
	u.dir = filepath.Join(u.dir, project)
	testenv.Must(t, os.Mkdir(u.dir, 0o755))

	ssh, err := exec.LookPath("ssh")
	testenv.Must(t, err)
	bin := testenv.Dir(t, map[string]string{
		"config": strings.Replace(readFile(t, u.rig.SSHConfig()), "Host login", "Host cedar", 1),
	})
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s -F %s/config \"$@\"\n", ssh, bin)
	testenv.Must(t, os.WriteFile(filepath.Join(bin, "ssh"), []byte(wrapper), 0o755))
	testenv.Must(t, os.Symlink(quickBinary(), filepath.Join(bin, "sortie")))
	u.env = append(u.env, "PATH="+bin+":/usr/bin:/bin") // The transcripts name the Python that was found.
	return &reader{user: u}
}

// follow saves a page's files and types its commands, in order. Both what they print and what
// the page shows must match the patterns. Ids and times differ, so the two are not compared whole.
func (r *reader) follow(path string, patterns ...string) {
	r.t.Helper()
	stored := readFile(r.t, path)
	fresh := codeBlock.ReplaceAllStringFunc(stored, func(block string) string {
		parts := codeBlock.FindStringSubmatch(block)
		language, content := parts[1], parts[2]
		if language == "console" {
			return "```console\n" + r.typeCommands(content) + "```"
		}
		if heading := fileHeading.FindStringSubmatch(content); heading != nil {
			r.write(map[string]string{heading[1]: content})
		}
		return block
	})
	if *updateTranscripts {
		testenv.Must(r.t, os.WriteFile(path, []byte(fresh), 0o644))
		stored = fresh
	}

	for _, pattern := range patterns {
		want := regexp.MustCompile(pattern)
		if !want.MatchString(fresh) {
			r.t.Errorf("no command of %s printed %q", path, pattern)
		} else if !want.MatchString(stored) {
			r.t.Errorf("%s does not show %q; run this test with -update", path, pattern)
		}
	}
}

// typeCommands runs the lines of a transcript that start with a prompt, and returns a new transcript.
func (r *reader) typeCommands(transcript string) string {
	r.t.Helper()
	var fresh strings.Builder
	for line := range strings.Lines(transcript) {
		command, isCommand := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		if !isCommand {
			continue
		}
		s := r.commandOf("sh", "-c", "exec 2>&1; "+command).run()
		r.t.Logf("$ %s\n%s", command, s.out())
		s.exits(r.exitCodes[command])
		if strings.Contains(s.out(), "warning:") {
			r.t.Errorf("%s gives a newcomer a warning", command)
		}
		fresh.WriteString(line + s.out())
		if !strings.HasSuffix(fresh.String(), "\n") {
			fresh.WriteString("\n")
		}
	}

	// The test's temporary folders are shown as those of a laptop.
	return strings.NewReplacer(filepath.Dir(r.dir), "/home/alice", r.home, "/home/alice/.config/sortie").Replace(fresh.String())
}

func TestTranscriptOfTheTutorial(t *testing.T) {
	t.Parallel()
	r := newReader(t, "line")
	r.exitCodes = map[string]int{"sortie run --on cedar --time 2h": 125}
	r.follow("../../docs/tutorial.md",
		`\$ ls .*\ncheckpoint\.json\n`,
		`partition short +up to 1h`,
		`cause: +time-limit`,
		// The script is seeded, and 120 epochs without a break give this slope too.
		`(?s)attempt 1 ended: reached its time limit.*going on after epoch \d+\n.*epoch 120: .*the slope is 3\.003`,
		`(?m)^loss .* 120 `,
		`main/0 +on c1, the slope is 1\.485520`,
		`main/1 +on c2, the slope is 1\.485520`,
		`\{"slope": 1\.4`,
	)
}

func TestTranscriptOfTheReadme(t *testing.T) {
	t.Parallel()
	r := newReader(t, "hello")
	r.copyExample("hello")
	r.ok("target", "add", "cedar", "--kind", "slurm", "--host", "cedar", "--yes")
	r.exitCodes = map[string]int{"sortie run --on cedar --mem 2GB --time 2h": 125}
	r.follow("../../README.md", `held-out accuracy 0\.9`, `\$ ls .*\nmodel\.json\n`)
}
