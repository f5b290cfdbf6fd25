//go:build unix

package cli

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

func TestHostEntryKeepsAwkwardTextAsText(t *testing.T) {
	host := hostName("my run; 100%", plan.Process{Role: "actor", Index: 7})
	entry, err := formatHostEntry(host, []string{"/my apps/sortie", "--", "$(id) 100%"}, "/a b/id", "/50%/known")
	testenv.Must(t, err)
	const want = `Host sortie-my-run-100--actor-7
    ProxyCommand '/my apps/sortie' -- '$(id) 100%%'
    IdentityFile "/a b/id"
    IdentitiesOnly yes
    UserKnownHostsFile "/50%%/known"
    StrictHostKeyChecking yes
    UpdateHostKeys no
`
	if entry != want {
		t.Errorf("the entry is:\n%s", entry)
	}

	if _, err := formatHostEntry(host, []string{"sortie", "two\nlines"}, "/id", "/known"); err == nil {
		t.Error("a line break went into the entry")
	}
	if got := quoteCommand("windows", []string{`C:\My Apps\sortie.exe`, "dev"}); got != `"C:\My Apps\sortie.exe" dev` {
		t.Errorf("on Windows the command is %s", got)
	}
}

func TestHostEntryFollowsANameOnlyToItsNewestRun(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	older := u.submit("--name", "dev", "--", "true")
	u.submit("--name", "dev", "--", "true")

	for ref, want := range map[string]string{"dev": "dev", older: older} {
		entry := decode[sshEntry](u.ok("ssh-config", ref, "--json"))
		if entry.Host != "sortie-dev" || !strings.Contains(entry.Config, " -- "+want+"\n") {
			t.Errorf("the entry of %s is %+v", ref, entry)
		}
	}
}
