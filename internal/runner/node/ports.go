package node

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the range that kernels give to outgoing connections.
const (
	firstPort = 20000
	portCount = 10000
	// claimOffset leads from a TCP port to the UDP port that stands for it.
	claimOffset = -10000
)

// reservePorts picks n free TCP ports. The job must be able to bind them, so they
// cannot be held; instead each is claimed, against every other sortie run on
// this host, by holding a UDP port that stands for it.
func reservePorts(n int) (ports []int, release func(), err error) {
	var claims []net.PacketConn
	release = func() {
		for _, claim := range claims {
			_ = claim.Close() // Nothing was sent.
		}
	}

	start := rand.IntN(portCount)
	for i := 0; i < portCount && len(ports) < n; i++ {
		port := firstPort + (start+i)%portCount
		var claim net.PacketConn
		claim, err = net.ListenPacket("udp4", "127.0.0.1:"+strconv.Itoa(port+claimOffset))
		if err != nil {
			continue
		}
		claims = append(claims, claim)
		err = checkFree(port)
		if err == nil {
			ports = append(ports, port)
		}
	}
	if len(ports) < n {
		release()
		return nil, nil, fmt.Errorf("cannot reserve %d ports: %w", n, err)
	}
	return ports, release, nil
}

func checkFree(port int) error {
	probe, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	return probe.Close()
}

// interfaceOf names the network interface that has an address; "" if none does.
func interfaceOf(ip string) string {
	interfaces, _ := net.Interfaces()
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs()
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok && network.IP.String() == ip {
				return candidate.Name
			}
		}
	}
	return ""
}
