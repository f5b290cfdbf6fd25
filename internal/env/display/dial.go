package display

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

// firstPort is the TCP port of display 0.
const firstPort = 6000

// IsAlive reports whether something listens at a value of DISPLAY.
func IsAlive(display string) bool {
	conn, err := dial(display)
	return err == nil && conn.Close() == nil
}

// split takes host:number.screen apart.
func split(display string) (host, number string) {
	colon := strings.LastIndexByte(display, ':')
	if colon < 0 {
		return "", ""
	}
	number, _, _ = strings.Cut(display[colon+1:], ".")
	return display[:colon], number
}

// dial connects to the X server that a value of DISPLAY names.
func dial(display string) (net.Conn, error) {
	host, number := split(display)
	n, err := strconv.Atoi(number)
	if err != nil {
		return nil, fmt.Errorf("%q is not a display", display)
	}
	switch {
	case strings.HasPrefix(host, "/"): // macOS names the socket itself.
		return net.DialTimeout("unix", display, time.Second)
	case host != "" && host != "unix":
		return net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(firstPort+n)), time.Second)
	}

	socket := "/tmp/.X11-unix/X" + number
	if conn, err := net.DialTimeout("unix", socket, time.Second); err == nil {
		return conn, nil
	}
	// On Linux a server may have only an abstract socket.
	return net.DialTimeout("unix", "@"+socket, time.Second)
}
