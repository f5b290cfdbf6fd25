//go:build unix

package display

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/test/testenv"
)

func TestAServersNumberAndCookieReachTheJob(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{Server: "#!/bin/sh\necho 42 >&3\n"})
	env, err := Start(shell.Environ{"PATH": dir}, dir)
	testenv.Must(t, err)
	t.Setenv("XAUTHORITY", env["XAUTHORITY"])
	if cookie := ownCookie(":42"); env["DISPLAY"] != ":42" || len(cookie) != 16 {
		t.Errorf("the job has %v, and the cookie %q", env, cookie)
	}
}

func TestAServerThatFailsIsQuoted(t *testing.T) {
	dir := testenv.Dir(t, map[string]string{Server: "#!/bin/sh\necho no fonts >&2\nexit 1\n"})
	_, err := Start(shell.Environ{"PATH": dir}, dir)
	if err == nil || err.Error() != "the display did not start: no fonts" {
		t.Errorf("the error is %v", err)
	}
}

func TestAnAuthorityFileThatIsCutShortKeepsItsWholeEntries(t *testing.T) {
	first := authorityFor("first")
	second := authorityFor("second")
	for size := range len(second) {
		entries := parseAuthority(bytes.Join([][]byte{first, second[:size]}, nil))
		if len(entries) != 1 || entries[0].cookie != "first" {
			t.Errorf("with %d bytes of the second, the entries are %v", size, entries)
		}
	}
}

func TestTheScreenGetsItsOwnCookieForTheDecoy(t *testing.T) {
	const cookie = "the-screens-own!"
	listener, env, err := Listen(t.TempDir(), cookie)
	testenv.Must(t, err)
	defer listener.Close()
	for name, value := range env {
		t.Setenv(name, value)
	}
	screen, err := OwnScreen()
	testenv.Must(t, err)
	probe, err := listener.Accept() // OwnScreen has connected once, to see that the display is alive.
	testenv.Must(t, err)
	testenv.Must(t, probe.Close())

	for _, head := range []string{"l\x00\x0b\x00\x00\x00\x12\x00\x10\x00\x00\x00", "B\x00\x00\x0b\x00\x00\x00\x12\x00\x10\x00\x00"} {
		start := head + cookieScheme + "\x00\x00"
		if _, err := screen.Admit(strings.NewReader(start + "another-session!")); err == nil {
			t.Error("a client with another cookie is admitted")
		}

		client, err := screen.Admit(strings.NewReader(start + screen.Decoy))
		testenv.Must(t, err)
		testenv.Must(t, client.Close())
		server, err := listener.Accept()
		testenv.Must(t, err)
		if got, _ := io.ReadAll(server); string(got) != start+cookie {
			t.Errorf("the screen gets %q", got)
		}
		testenv.Must(t, server.Close())
	}
}
