package link

import (
	"net"
	"os"
	"strconv"
)

// ListenOnLoopback opens a free port for this machine alone, and returns the address that leads there.
func ListenOnLoopback() (net.Listener, []string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	return listener, []string{listener.Addr().String()}, nil
}

// ListenOnNetwork is ListenOnPort for any free port.
func ListenOnNetwork() (net.Listener, []string, error) { return ListenOnPort(0) }

// ListenOnPort opens a port to other machines, and returns the addresses that lead there, best first.
func ListenOnPort(port int) (net.Listener, []string, error) {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return nil, nil, err
	}
	opened := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	var addresses []string
	for _, name := range ownNames() {
		addresses = append(addresses, net.JoinHostPort(name, opened))
	}
	return listener, addresses, nil
}

// ownNames lists this machine's name and then its IP addresses. The name gives
// the network that the site means, but not every site's names resolve.
func ownNames() []string {
	var names []string
	if host, _ := os.Hostname(); host != "" {
		names = append(names, host)
	}
	addresses, _ := net.InterfaceAddrs() // The name may do.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			names = append(names, network.IP.String())
		}
	}
	return names
}
