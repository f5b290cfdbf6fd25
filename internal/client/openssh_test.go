//go:build unix

package client_test

import (
	"os"
	"testing"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/test/testenv"
)

func TestIdentityIsMadeOnceAndIsPrivate(t *testing.T) {
	u := clienttest.NewUser(t, nil)
	first, err := u.Client.EnsureIdentity()
	testenv.Must(t, err)
	info, err := os.Stat(first.File)
	testenv.Must(t, err)
	clienttest.Equal(t, "the key's mode", info.Mode(), 0o600)

	again, err := u.NewClient(u.Reporter).EnsureIdentity()
	testenv.Must(t, err)
	clienttest.Equal(t, "the next command's identity", again, first)

	testenv.Must(t, os.WriteFile(first.File, []byte("not a key"), 0o600))
	_, err = u.Client.EnsureIdentity()
	wantProblem(t, err, problem.DamagedFile)
}
