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
	const first, last = 200, 999 // above those that sshd and Slurm hand out
	for number := first; number <= last; number++ {
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(firstPort+number)); err != nil {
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
	// The greeting is a byte order, a version, and the lengths of a scheme's name and of its cookie.
	head := make([]byte, 12)
	if _, err := io.ReadFull(client, head); err != nil {
		return nil, err
	}
	var order binary.ByteOrder = binary.LittleEndian
	if head[0] == 'B' {
		order = binary.BigEndian
	}
	schemeSize, cookieSize := padded(int(order.Uint16(head[6:]))), int(order.Uint16(head[8:]))
	offered := make([]byte, schemeSize+padded(cookieSize))
	if _, err := io.ReadFull(client, offered); err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(offered[schemeSize:][:cookieSize], []byte(s.Decoy)) != 1 {
		return nil, errors.New("the client does not belong to this session")
	}
	server, err := dial(s.name)
	if err != nil {
		return nil, err
	}
	fields := []string{cookieScheme, s.cookie}
	if s.cookie == "" { // the server goes by who connects
		fields[0] = ""
	}
	for i, field := range fields {
		order.PutUint16(head[6+2*i:], uint16(len(field)))
		head = append(append(head, field...), make([]byte, padded(len(field))-len(field))...)
	}
	if _, err := server.Write(head); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

func padded(size int) int { return (size + 3) &^ 3 }
