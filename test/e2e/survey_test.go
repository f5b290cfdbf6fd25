//go:build e2e && linux

package e2e

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/shell"

	"github.com/sortie/sortie/test/testenv"
)

// survey returns the command that adds the target "found" and looks at it.
func (u *user) survey(flags ...string) *session {
	return u.command(u.addArguments("found", flags...)...)
}

func (u *user) surveyed(flags ...string) *session {
	u.t.Helper()
	s := u.survey(flags...).start().wait().exits(0).prints("")
	u.t.Log(s.stderr.String())
	return s
}

// setting returns a key's value in the target "found", which is the last in the file.
func (u *user) setting(key string) string {
	path := u.home + "/targets.yaml"
	if u.onLogin {
		path = u.hostPath(path)
	}
	data, err := os.ReadFile(path)
	testenv.Must(u.t, err)
	_, entry, _ := strings.Cut(string(data), "found:")
	if m := regexp.MustCompile(`(?m)^ +` + key + `: (.*)`).FindStringSubmatch(entry); m != nil {
		return m[1]
	}
	return ""
}

func (s *session) neverSays(texts ...string) *session {
	s.u.t.Helper()
	for _, unwanted := range texts {
		if strings.Contains(s.stderr.String(), unwanted) {
			s.u.t.Fatalf("want no %q, but %s", unwanted, s)
		}
	}
	return s
}

// typing runs a command on a terminal, with keys already typed.
func (s *session) typing(keys string) *session {
	t := s.u.t
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer keyboard.Close()
	testenv.Must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	testenv.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testenv.Must(t, err)
	defer terminal.Close()
	_, err = keyboard.WriteString(keys)
	testenv.Must(t, err)
	s.cmd.Stdin, s.cmd.Stderr = terminal, terminal
	return s.start().wait()
}

func TestSurveyOfACluster(t *testing.T) {
	t.Parallel()
	const onScratch = "$SCRATCH/sortie-cache"
	u := newUserOf(t, ownRig(t, "RIG_ACCOUNTING=1"), "slurm")
	u.admin("login", "sacctmgr -i add account lab,course; sacctmgr -i add user alice account=lab,course defaultaccount=lab; "+
		"install -d -o alice /home/alice/scratch; install -D /bin/true /opt/engines/singularity")

	s := u.surveyed("--setup", "PATH=/opt/engines:$PATH").neverSays("warning", "account:", "partition:", "[Y/n]")
	s.says("Slurm 2", "partition short", "up to 1h, the default", "partition long", "up to 7d", "1 node with 8 CPUs, 15.6 GB, 2 fake GPUs",
		"course, lab (default)", "singularity", "$SCRATCH is /home/alice/scratch, with ", "cache: "+onScratch)
	equal(t, "logins", u.link.logins.Load(), 1)
	equal(t, "the cache, unasked", u.setting("cache"), "")

	printed, err := shell.Fields(regexp.MustCompile(`(?m)^  sortie (.*)`).FindStringSubmatch(s.stderr.String())[1], nil)
	testenv.Must(t, err)
	u.ok(printed...)
	equal(t, "the cache after the printed command", u.setting("cache"), onScratch)
	u.ok("run", "--on", "found", "--", "command -v singularity").prints("/opt/engines/singularity\n")

	for keys, want := range map[string]string{"\n": onScratch, "y\n": onScratch, "n\n": "", "\x04": ""} {
		u.survey().typing(keys).exits(0)
		equal(t, fmt.Sprintf("the cache after typing %q", keys), u.setting("cache"), want)
	}

	u.surveyed("--root", "$SCRATCH/sortie").neverSays("proposed")
	u.surveyed("--yes", "--cache", "~/mine", "--partition", "lng", "--account", "lbo", "--module", "nothing").neverSays("proposed", "error:").
		says(`no partition "lng"`, `no account "lbo"`, "cannot load the module nothing")
	equal(t, "the cache that was given", u.setting("cache"), "~/mine")

	u.admin("login", "scontrol update PartitionName=short Default=NO")
	u.surveyed("--kind", "ssh", "--yes").says("2 x NVIDIA A100-SXM4-80GB", "its login node")
	equal(t, "what --yes stores", fmt.Sprintln(u.setting("kind"), u.setting("partition"), u.setting("cache")), "slurm short "+onScratch+"\n")
}

func TestSurveyOnALoginNode(t *testing.T) {
	t.Parallel()
	u := newUser(t, "login/slurm")
	// A site whose plugin demands an account.
	accounts := func(rows string) {
		u.wrap(map[string]string{"sacctmgr": "[[ $4 != associations ]] || printf '" + rows + "'"})
	}
	testenv.Write(t, u.hostPath(u.there+"/bin"), map[string]string{
		"sbatch": "#!/bin/bash\n[[ $* != *--account=* ]] || exec /usr/bin/sbatch \"$@\"\necho 'sbatch: error: You must specify an account' >&2; exit 1",
	})
	u.env = append(u.env, "SCRATCH=/opt")

	accounts(`lab|normal\ncourse|normal\n`)
	u.surveyed("--yes").neverSays("proposed").says("names no account", "one of course, lab", "$SCRATCH is /opt, which you cannot write to")
	accounts(`lab|normal\n`)
	u.surveyed("--yes", "--sbatch-option=--account=other").neverSays("proposed")
	u.surveyed("--yes")
	equal(t, "account", u.setting("account"), "lab")

	u.env = append(u.env, "PATH="+u.there+"/nothing")
	u.surveyed().says("warning: sbatch is not on the PATH", "--kind ssh")
}

func TestUnreachableTargetIsStillAdded(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ssh")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	testenv.Must(t, listener.Close())
	closed := []string{"--kind", "slurm", "--host", "127.0.0.1", "--ssh-args", "-F /dev/null -p " + strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)}

	u := newUser(t, "local")
	u.surveyed(closed...).neverSays("error:").says("warning: cannot reach 127.0.0.1", "fix: check the host's name")
	equal(t, "host", u.setting("host"), "127.0.0.1")
	u.surveyed(append(closed, "--no-check")...).neverSays("warning", "looking")
	u.survey(append(closed, "--json")...).start().wait().exits(0).prints(u.ok("target", "ls", "--json").out())
	u.survey(append(closed, "--yes", "--no-check")...).start().wait().exits(2)
}

func TestSurveyInAScriptAsksNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t, "ssh")
	u.write(map[string]string{"known_hosts": "", "askpass": "#!/bin/sh\ntouch " + u.dir + "/asked; echo no"})
	u.env = append(u.env, "SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS="+u.dir+"/askpass")
	asked := func() bool {
		_, err := os.Stat(u.dir + "/asked")
		return err == nil
	}
	unknownKey := []string{"--ssh-arg=-oUserKnownHostsFile=" + u.dir + "/known_hosts", "--ssh-arg=-oStrictHostKeyChecking=ask"}
	// The rig's own config forbids questions.
	config, err := os.ReadFile(u.rig.SSHConfig())
	testenv.Must(t, err)
	u.write(map[string]string{"config": strings.ReplaceAll(string(config), "BatchMode yes", "")})
	unknownKey = append(unknownKey, "--ssh-arg=-F"+u.dir+"/config")

	u.surveyed(unknownKey...).says("does not trust the key")
	equal(t, "whether ssh asked in a script", asked(), false)
	u.survey(unknownKey...).typing("").exits(0)
	equal(t, "whether ssh asked on a terminal", asked(), true)
}

func TestSurveyOfAGoogleProject(t *testing.T) {
	t.Parallel()
	u := newUser(t, "vertex")
	u.surveyed().neverSays("warning").says("your credentials reach the project", ownBucket)
	u.env = append(u.env, "CLOUDSDK_AUTH_ACCESS_TOKEN=", "GOOGLE_APPLICATION_CREDENTIALS="+u.dir+"/missing.json")
	u.surveyed().neverSays("reach the project", "error:").says("warning:", "credentials")
}
