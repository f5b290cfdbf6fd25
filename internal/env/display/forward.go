package display

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
)

// Listen opens a display on this machine's loopback, for a screen elsewhere. It
// returns the variables that lead there, with an authority file in dir.
func Listen(dir, cookie string) (listener net.Listener, env shell.Environ, err error) {
	const first, last = 200, 999 // These are above the numbers that sshd and Slurm hand out.
	for number := first; number <= last; number++ {
		listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(firstPort+number))
		if err != nil {
			continue
		}
		authority := filepath.Join(dir, "Xauthority-"+strconv.Itoa(number))
		if err := os.WriteFile(authority, authorityFor(cookie), 0o600); err != nil {
			return nil, nil, errors.Join(err, listener.Close())
		}
		return listener, shell.Environ{"DISPLAY": "127.0.0.1:" + strconv.Itoa(number), "XAUTHORITY": authority}, nil
	}
	return nil, nil, fmt.Errorf("no display number is free: %w", err)
}

// A Screen is the user's own display, lent to programs elsewhere.
type Screen struct {
	// Decoy is the cookie that those programs get. The real one never leaves this machine.
	Decoy        string
	name, cookie string
}

// OwnScreen returns the display that DISPLAY names.
func OwnScreen() (*Screen, error) {
	name := os.Getenv("DISPLAY")
	if !IsAlive(name) {
		return nil, problem.Errorf(problem.NoDisplay, "there is no X server here to show windows: DISPLAY is %q", name).
			WithFix("use a desktop's terminal, or start XQuartz on macOS or VcXsrv on Windows, and set DISPLAY")
	}
	return &Screen{Decoy: newCookie(), name: name, cookie: ownCookie(name)}, nil
}

func newCookie() string { return rand.Text()[:16] }

// Admit reads an X client's greeting and, if that holds the decoy, connects to the screen in its place.
func (s *Screen) Admit(client io.Reader) (net.Conn, error) {
	hello, offered, err := readGreeting(client)
	if err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(offered, []byte(s.Decoy)) != 1 {
		return nil, errors.New("the client does not belong to this session")
	}

	server, err := dial(s.name)
	if err != nil {
		return nil, err
	}
	if _, err := server.Write(hello.withCookie(s.cookie)); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

// A greeting is the head of an X client's first message: a byte order, a version, and the lengths of
// a scheme's name and of its cookie. Those two follow it, each padded to four bytes.
type greeting [12]byte

// These are the places of the lengths in a greeting.
const (
	schemeSizeAt = 6
	cookieSizeAt = 8
)

func (g greeting) order() binary.ByteOrder {
	if g[0] == 'B' {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

func readGreeting(client io.Reader) (g greeting, cookie []byte, err error) {
	if _, err := io.ReadFull(client, g[:]); err != nil {
		return g, nil, err
	}
	cookieAt := padded(int(g.order().Uint16(g[schemeSizeAt:])))
	cookieSize := int(g.order().Uint16(g[cookieSizeAt:]))
	rest := make([]byte, cookieAt+padded(cookieSize))
	if _, err := io.ReadFull(client, rest); err != nil {
		return g, nil, err
	}
	return g, rest[cookieAt : cookieAt+cookieSize], nil
}

// withCookie returns the whole first message, with another cookie in it.
func (g greeting) withCookie(cookie string) []byte {
	scheme := cookieScheme
	if cookie == "" { // The server goes by who connects.
		scheme = ""
	}
	g.order().PutUint16(g[schemeSizeAt:], uint16(len(scheme)))
	g.order().PutUint16(g[cookieSizeAt:], uint16(len(cookie)))

	message := g[:]
	for _, field := range []string{scheme, cookie} {
		padding := make([]byte, padded(len(field))-len(field))
		message = append(message, field...)
		message = append(message, padding...)
	}
	return message
}

func padded(size int) int { return (size + 3) &^ 3 }
