package gce

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// networkOf returns the paths of the machines' network and subnet. Either may be empty until a check has looked it up.
func networkOf(g google.Settings) (network, subnet string) {
	if g.Subnet == "" {
		g.Network = cmp.Or(g.Network, "default")
	}
	network = qualify(g.Network, "projects/"+g.Project+"/global/networks")
	subnet = qualify(g.Subnet, "projects/"+g.Project+"/regions/"+g.Region+"/subnetworks")
	return network, subnet
}

var ownerInPath = text.Pattern(`(?:^|/)projects/([^/]+)/`)

// ownerOf returns the project of a network or a subnet. That of a shared one is not the target's.
func ownerOf(address string, g google.Settings) string {
	if found := ownerInPath().FindStringSubmatch(address); found != nil {
		return found[1]
	}
	return g.Project
}

// pathOf takes the host off the address that Google gives a resource.
func pathOf(address string) string { return address[max(0, strings.Index(address, "projects/")):] }

// checkNetwork checks that the machines have a subnet, with a route to Google. It completes g with both
// names, since a TPU takes "default" for the one that it is not given. If it finds nothing, the route is known.
func (b *Backend) checkNetwork(ctx context.Context, g *google.Settings) problem.List {
	subnet, err := b.findSubnet(ctx, *g)
	if problem.Has(err, problem.CloudRequestInvalid) {
		return problem.From(err)
	}
	if err != nil {
		return google.Unchecked(err, b.Project.ID, "the network")
	}
	g.Network = pathOf(subnet.Network)
	g.Subnet = pathOf(subnet.SelfLink)
	if !g.InternalOnly || subnet.PrivateIPGoogleAccess {
		return nil
	}

	const message = "with internal_ips, machines cannot reach Google from the subnet %s, which has no Private Google Access"
	noRoute := problem.Errorf(problem.CloudRequestInvalid, message, subnet.Name).WithFix("%s", openRoute(*g))
	if b.mayHaveNAT(ctx, *g) {
		noRoute.Severity = problem.Warning
		noRoute.Message += ", unless Cloud NAT serves it"
	}
	return problem.List{noRoute}
}

// openRoute returns the command that lets machines with no external address reach Google.
func openRoute(g google.Settings) string {
	name := path.Base(cmp.Or(g.Subnet, "default"))
	return fmt.Sprintf("gcloud compute networks subnets update %s --project %s --region %s --enable-private-ip-google-access",
		name, ownerOf(g.Subnet, g), g.Region)
}

const pickSubnet = "set the target's subnet to one of those that `gcloud compute networks subnets list-usable` shows"

// findSubnet returns the subnet that the target names, or else its network's one in the region.
func (b *Backend) findSubnet(ctx context.Context, g google.Settings) (*api.Subnetwork, error) {
	network, subnet := networkOf(g)
	if subnet == "" {
		var err error
		subnet, err = b.onlySubnet(ctx, network, g)
		if err != nil {
			return nil, err
		}
	}

	name := path.Base(subnet)
	found, err := b.Project.API.GetSubnetwork(ctx, ownerOf(subnet, g), g.Region, name)
	switch {
	case google.IsMissing(err):
		return nil, problem.Errorf(problem.CloudRequestInvalid, "there is no subnet %s in %s", name, g.Region).
			WithFix(pickSubnet)
	case err != nil:
		return nil, err
	case g.Network != "" && path.Base(found.Network) != path.Base(network):
		const message = "the subnet %s is not in the network %s"
		return nil, problem.Errorf(problem.CloudRequestInvalid, message, found.Name, path.Base(network)).
			WithFix("leave the target's network out")
	}
	return found, nil
}

// onlySubnet returns the address of a network's subnet in the region, and fails if there is a choice.
func (b *Backend) onlySubnet(ctx context.Context, network string, g google.Settings) (string, error) {
	found, err := b.Project.API.GetNetwork(ctx, ownerOf(network, g), path.Base(network))
	if google.IsMissing(err) {
		return "", problem.Errorf(problem.CloudRequestInvalid, "there is no network %s", network).WithFix(pickSubnet)
	}
	if err != nil {
		return "", err
	}

	isElsewhere := func(address string) bool { return !strings.Contains(address, "/regions/"+g.Region+"/") }
	subnets := slices.DeleteFunc(found.Subnetworks, isElsewhere)
	if len(subnets) > 1 && found.AutoCreateSubnetworks { // Google's own subnet has the network's name.
		subnets = slices.DeleteFunc(subnets, func(address string) bool { return path.Base(address) != found.Name })
	}
	if len(subnets) != 1 {
		count := text.Count(len(subnets), "subnet")
		return "", problem.Errorf(problem.CloudRequestInvalid, "the network %s has %s in %s", found.Name, count, g.Region).
			WithFix(pickSubnet)
	}
	return subnets[0], nil
}

// mayHaveNAT is false if the network is known to have no Cloud NAT in the region.
func (b *Backend) mayHaveNAT(ctx context.Context, g google.Settings) bool {
	routers, err := b.Project.API.ListRouters(ctx, ownerOf(g.Network, g), g.Region)
	hasNAT := func(router api.Router) bool { return pathOf(router.Network) == g.Network && len(router.NATs) > 0 }
	return err != nil || slices.ContainsFunc(routers, hasNAT)
}
