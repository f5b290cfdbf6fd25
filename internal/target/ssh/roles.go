package ssh

import (
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"runtime"
)

// A role is what a runner does for a bond. Each ssh channel starts a runner of its own, and only one serves the calls.
type role byte

const (
	// roleAlone serves the calls over its own channel.
	roleAlone role = 'a'
	// rolePlain does so with no bond, which spares both ends two copies of every byte.
	rolePlain role = 'p'
	// rolePort does so on a port, to which the platform forwards.
	rolePort role = 'f'
	// roleHub serves the calls, and also takes lanes from relays.
	roleHub role = 'h'
	// roleRelay joins its channel to the hub.
	roleRelay role = 'r'
)

// A bondID is the random name by which relays find their hub, or by which a port knows its client.
type bondID [16]byte

// socket returns where the hub listens for relays, or "" if it cannot.
func (id bondID) socket() string {
	dir := socketDir(runtime.GOOS)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, fmt.Sprintf("lanes-%x", id[:]))
}

// A greeting is the first thing that a runner reads.
type greeting struct {
	role role
	bond bondID
}

func (g greeting) write(w io.Writer) error {
	_, err := w.Write(append([]byte{byte(g.role)}, g.bond[:]...))
	return err
}

func readGreeting(r io.Reader) (greeting, error) {
	var data [1 + len(bondID{})]byte
	if _, err := io.ReadFull(r, data[:]); err != nil {
		return greeting{}, err
	}
	return greeting{role: role(data[0]), bond: bondID(data[1:])}, nil
}

// serveBond takes the role that the client asks for. In all but a relay's, it calls serve with the bond.
func serveBond(r io.Reader, w io.Writer, serve func(stream io.ReadWriter)) {
	g, err := readGreeting(r)
	if err != nil {
		return
	}
	if g.role == rolePlain {
		serve(pipeConn{Reader: r, Writer: widened(w)})
		return
	}
	if g.role == rolePort {
		servePort(r, w, g, serve)
		return
	}
	socket := g.bond.socket()
	if g.role == roleRelay {
		relayLane(socket, r, w)
		return
	}

	b := newBond()
	defer b.close()
	go b.runLane(context.Background(), pipeConn{Reader: r, Writer: w, close: func() {}})

	if g.role == roleHub && socket != "" {
		// If this fails, the bond keeps its one lane.
		if listener, err := net.Listen("unix", socket); err == nil {
			defer listener.Close()
			go acceptLanes(listener, b)
		}
	}
	serve(b)
}

// acceptLanes adds each relay to the bond, and tells the client so with one byte.
func acceptLanes(listener net.Listener, b *bond) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = conn.Write([]byte{byte(roleHub)}) // If it has failed, the read says so.
		go b.runLane(context.Background(), conn)
	}
}

// relayLane joins this runner's ssh channel to the hub. However that ends, both see a closed lane.
func relayLane(socket string, r io.Reader, w io.Writer) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, r)
	}()
	_, _ = io.Copy(w, conn)
}
