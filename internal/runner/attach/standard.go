package attach

import (
	"net"
	"slices"
	"strconv"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/lib/text"
)

// This file has the channels that OpenSSH's programs use. RFC 4254 gives their names and the order
// of each message's fields, and OpenSSH's PROTOCOL file does so for the one that leads to a socket.
const (
	standardSessionChannel = "session"
	standardPortChannel    = "direct-tcpip"
	standardSocketChannel  = "direct-streamlocal@openssh.com"

	terminalRequest   = "pty-req"
	windowRequest     = "window-change"
	shellRequest      = "shell"
	commandRequest    = "exec"
	subsystemRequest  = "subsystem"
	exitStatusRequest = "exit-status"
)

// serveStandardSession takes a session's requests up to the one that says what to run, and runs that.
func (srv Server) serveStandardSession(conn ssh.Conn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()

	var s Session
	for request := range requests {
		var argument struct{ Text string }
		hasArgument := ssh.Unmarshal(request.Payload, &argument) == nil

		switch {
		case request.Type == terminalRequest:
			s.Terminal = parseTerminal(request.Payload)
			_ = request.Reply(s.Terminal != nil, nil) // After a failed reply, requests is closed.
		case request.Type == shellRequest, request.Type == commandRequest && hasArgument:
			_ = request.Reply(granted, nil)
			s.Line = text.Raw(argument.Text)
			srv.runSession(conn, channel, requests, s, sendExitStatus)
			return
		case request.Type == subsystemRequest && argument.Text == "sftp":
			_ = request.Reply(granted, nil)
			go ssh.DiscardRequests(requests)
			sendExitStatus(channel, srv.serveFiles(channel))
			return
		default: // As with a stock sshd, the client's variables, agent and display stay with the client.
			_ = request.Reply(refused, nil)
		}
	}
}

// parseTerminal reads a terminalRequest, and returns nil if it is malformed.
func parseTerminal(payload []byte) *Terminal {
	var asked struct {
		Kind                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	if err := ssh.Unmarshal(payload, &asked); err != nil {
		return nil
	}
	return &Terminal{Kind: asked.Kind, Rows: uint16(asked.Rows), Columns: uint16(asked.Columns)}
}

// parseWindow reads a windowRequest.
func parseWindow(payload []byte) (Terminal, error) {
	var asked struct{ Columns, Rows, Width, Height uint32 }
	err := ssh.Unmarshal(payload, &asked)
	return Terminal{Rows: uint16(asked.Rows), Columns: uint16(asked.Columns)}, err
}

// sendExitStatus ends a standard session's output. Its errors mean that the client has gone.
func sendExitStatus(channel ssh.Channel, code int) {
	_ = channel.CloseWrite()
	_, _ = channel.SendRequest(exitStatusRequest, noReply, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
}

// serveFiles speaks SFTP until the client has finished, and returns an exit code.
// It needs no program on the node, so it works in any image.
func (srv Server) serveFiles(channel ssh.Channel) int {
	server, err := sftp.NewServer(channel, sftp.WithServerWorkingDirectory(srv.WorkDir))
	if err != nil {
		return 1
	}
	if err := server.Serve(); err != nil {
		return 1
	}
	return 0
}

// serveStandardPort serves `ssh -L` and `ssh -D`.
func (srv Server) serveStandardPort(offer ssh.NewChannel) {
	var asked struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if err := ssh.Unmarshal(offer.ExtraData(), &asked); err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "the request is malformed")
		return
	}

	// A server of the job's may have bound the node's own address, and no loopback.
	hosts := []string{asked.Host}
	if asked.Host == "localhost" || slices.Contains(srv.Hosts, asked.Host) {
		hosts = srv.Hosts
	}
	conn, err := DialPort(hosts, int(asked.Port))
	if err != nil {
		address := net.JoinHostPort(asked.Host, strconv.Itoa(int(asked.Port)))
		_ = offer.Reject(ssh.ConnectionFailed, "nothing listens on "+address)
		return
	}
	acceptAndJoin(offer, conn)
}

// serveStandardSocket serves `ssh -L` to a socket's path.
func serveStandardSocket(offer ssh.NewChannel) {
	var asked struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(offer.ExtraData(), &asked); err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "the request is malformed")
		return
	}
	conn, err := net.Dial("unix", asked.Path)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "nothing listens on "+asked.Path)
		return
	}
	acceptAndJoin(offer, conn)
}
