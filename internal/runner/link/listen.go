package link

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// ListenOnLoopback opens a free port for this machine alone, and returns the address that leads there.
func ListenOnLoopback() (net.Listener, []string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	return listener, []string{listener.Addr().String()}, nil
}

// ListenForPlatform is ListenOnLoopback where a platform carries connections there. Its address names this machine.
func ListenForPlatform() (net.Listener, []string, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, nil, err
	}
	listener, _, err := ListenOnLoopback()
	if err != nil {
		return nil, nil, err
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	return listener, []string{net.JoinHostPort(host, port)}, nil
}

// ListenOnNetwork is ListenOnPort for any free port.
func ListenOnNetwork() (net.Listener, []string, error) { return ListenOnPort(0) }

// ListenOnPort opens a port to other machines, and returns the addresses that lead there, best first.
func ListenOnPort(port int) (net.Listener, []string, error) { return listenAs(ownNames(), port) }

// ListenOnInterface is ListenOnNetwork with only the addresses of the interfaces whose names start with prefix.
func ListenOnInterface(prefix string) (net.Listener, []string, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, nil, err
	}
	var chosen, others []string
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // One that cannot be asked has none.
		ips := routableIPs(addresses)
		if strings.HasPrefix(candidate.Name, prefix) {
			chosen = append(chosen, ips...)
		} else if len(ips) > 0 {
			others = append(others, candidate.Name)
		}
	}
	if len(chosen) == 0 {
		host, _ := os.Hostname()
		const format = "%s has no address on the target's `interface`, %s; it has one on: %s"
		return nil, nil, fmt.Errorf(format, host, prefix, strings.Join(others, ", "))
	}
	return listenAs(chosen, 0)
}

func listenAs(names []string, port int) (net.Listener, []string, error) {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return nil, nil, err
	}
	opened := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	var addresses []string
	for _, name := range names {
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
	return append(names, routableIPs(addresses)...)
}

func routableIPs(addresses []net.Addr) (ips []string) {
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			ips = append(ips, network.IP.String())
		}
	}
	return ips
}
