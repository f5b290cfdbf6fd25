package node

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/runner/link"
)

// interfaceDefaults leads frameworks to the network interface that the target names. own is this node's address.
func interfaceDefaults(prefix, own string) shell.Environ {
	// A run on one machine uses loopback, and that machine need not have the interface.
	if prefix == "" || net.ParseIP(own).IsLoopback() {
		return nil
	}
	env := shell.Environ{"NCCL_SOCKET_IFNAME": prefix}
	if name := interfaceOf(own); name != "" {
		env["GLOO_SOCKET_IFNAME"] = name
		env["TP_SOCKET_IFNAME"] = name
	}
	return env
}

// bypassProxy keeps a site's proxy out of the traffic between a run's nodes, which gRPC would send through it.
func bypassProxy(env shell.Environ, members []link.Member) shell.Environ {
	if len(env.Only("http_proxy", "https_proxy", "all_proxy", "grpc_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")) == 0 {
		return env
	}
	hosts := []string{"localhost", "127.0.0.1"}
	for _, m := range members {
		hosts = append(hosts, m.IP, m.Host)
	}

	// Each spelling starts from the other if it is not set, since programs then read that one.
	lists := shell.Environ{
		"no_proxy": withHosts(cmp.Or(env["no_proxy"], env["NO_PROXY"]), hosts),
		"NO_PROXY": withHosts(cmp.Or(env["NO_PROXY"], env["no_proxy"]), hosts),
	}
	if list, isSet := env["no_grpc_proxy"]; isSet {
		lists["no_grpc_proxy"] = withHosts(list, hosts)
	}
	return env.With(lists)
}

// withHosts adds to a value of no_proxy the hosts that it lacks.
func withHosts(list string, hosts []string) string {
	if list == "*" { // It means every host only while it stands alone.
		return list
	}
	all := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, host := range hosts {
		if host != "" && !slices.Contains(all, host) {
			all = append(all, host)
		}
	}
	return strings.Join(all, ",")
}
