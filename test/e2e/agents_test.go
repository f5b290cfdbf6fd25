//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/test/testenv"
)

// An agent that was started in a terminal gives its commands pipes, and ssh could still open that terminal and wait there.
func TestALoginAsksOnlyOnATerminalThatTheCommandHas(t *testing.T) {
	t.Parallel()
	script := testenv.Program(t, "script")
	u := newUser(t, "ssh")
	unknownHost := text.Quote("-F", u.rig.SSHConfig(),
		"-o", "StrictHostKeyChecking=ask", "-o", "BatchMode=no", "-o", "UserKnownHostsFile="+u.dir+"/known_hosts")
	u.addTarget("there", "--ssh-args", unknownHost)
	u.env = append(u.env, "SSH_ASKPASS_REQUIRE=never")

	inTerminal := func(line string) *session {
		s := u.commandOf(script, "--quiet", "--return", "--command", text.Quote(quickBinary())+line, "/dev/null")
		_, err := s.cmd.StdinPipe() // It stays open, and nobody types.
		testenv.Must(t, err)
		return s.start()
	}
	inTerminal(" check --json -- true </dev/null 2>&1 | cat").wait().says(`"id": "host-key"`)
	inTerminal(" check --json -- true </dev/null | cat").awaits("Are you sure you want to continue connecting")
}
