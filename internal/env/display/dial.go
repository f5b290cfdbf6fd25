package display

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
)

// firstPort is that of display 0.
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

func dial(display string) (conn net.Conn, err error) {
	host, number := split(display)
	n, err := strconv.Atoi(number)
	if err != nil {
		return nil, fmt.Errorf("%q is not a display", display)
	}
	socket := "/tmp/.X11-unix/X" + number
	addresses := [][2]string{{"unix", socket}, {"unix", "@" + socket}}
	switch {
	case strings.HasPrefix(host, "/"): // macOS names the socket itself
		addresses = [][2]string{{"unix", display}}
	case host != "" && host != "unix":
		addresses = [][2]string{{"tcp", net.JoinHostPort(host, strconv.Itoa(firstPort+n))}}
	}
	for _, address := range addresses {
		if conn, err = net.DialTimeout(address[0], address[1], time.Second); err == nil {
			break
		}
	}
	return conn, err
}
