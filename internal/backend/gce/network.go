package gce

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// networkOf returns the paths of the machines' network and subnet. Either may be empty until a check has looked it up.
func networkOf(g google.Settings) (network, subnet string) {
	if g.Subnet == "" {
		g.Network = cmp.Or(g.Network, "default")
	}
	return resource(g.Network, "projects/"+g.Project+"/global/networks"), resource(g.Subnet, "projects/"+g.Project+"/regions/"+g.Region+"/subnetworks")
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
	g.Network, g.Subnet = pathOf(subnet.Network), pathOf(subnet.SelfLink)
	if !g.InternalOnly || subnet.PrivateIpGoogleAccess {
		return nil
	}
	noRoute := problem.Errorf(problem.CloudRequestInvalid, "with internal_ips, machines cannot reach Google from the subnet %s, which has no Private Google Access", subnet.Name).
		WithFix("%s", openRoute(*g))
	if b.mayHaveNAT(ctx, *g) {
		noRoute.Severity = problem.Warning
		noRoute.Message += ", unless Cloud NAT serves it"
	}
	return problem.List{noRoute}
}

// openRoute returns the command that lets machines with no external address reach Google.
func openRoute(g google.Settings) string {
	name := path.Base(cmp.Or(g.Subnet, "default"))
	return "gcloud compute networks subnets update " + name + " --project " + ownerOf(g.Subnet, g) + " --region " + g.Region + " --enable-private-ip-google-access"
}

// findSubnet returns the subnet that the target names, or else its network's one in the region.
func (b *Backend) findSubnet(ctx context.Context, g google.Settings) (*compute.Subnetwork, error) {
	const fix = "set the target's subnet to one of those that `gcloud compute networks subnets list-usable` shows"
	network, subnet := networkOf(g)
	if subnet == "" {
		found, err := b.compute().Networks.Get(ownerOf(network, g), path.Base(network)).Context(ctx).Do()
		if google.IsMissing(err) {
			return nil, problem.Errorf(problem.CloudRequestInvalid, "there is no network %s", network).WithFix(fix)
		}
		if err != nil {
			return nil, err
		}
		inRegion := slices.DeleteFunc(found.Subnetworks, func(address string) bool { return !strings.Contains(address, "/regions/"+g.Region+"/") })
		if len(inRegion) > 1 && found.AutoCreateSubnetworks { // Google's own subnet has the network's name
			inRegion = slices.DeleteFunc(inRegion, func(address string) bool { return path.Base(address) != found.Name })
		}
		if len(inRegion) != 1 {
			return nil, problem.Errorf(problem.CloudRequestInvalid, "the network %s has %s in %s", found.Name, text.Count(len(inRegion), "subnet"), g.Region).WithFix(fix)
		}
		subnet = inRegion[0]
	}
	found, err := b.compute().Subnetworks.Get(ownerOf(subnet, g), g.Region, path.Base(subnet)).Context(ctx).Do()
	switch {
	case google.IsMissing(err):
		return nil, problem.Errorf(problem.CloudRequestInvalid, "there is no subnet %s in %s", path.Base(subnet), g.Region).WithFix(fix)
	case err == nil && g.Network != "" && path.Base(found.Network) != path.Base(network):
		return nil, problem.Errorf(problem.CloudRequestInvalid, "the subnet %s is not in the network %s", found.Name, path.Base(network)).WithFix("leave the target's network out")
	}
	return found, err
}

// mayHaveNAT is false if the network is known to have no Cloud NAT in the region.
func (b *Backend) mayHaveNAT(ctx context.Context, g google.Settings) bool {
	hasNAT := false
	err := b.compute().Routers.List(ownerOf(g.Network, g), g.Region).Pages(ctx, func(page *compute.RouterList) error {
		for _, router := range page.Items {
			hasNAT = hasNAT || pathOf(router.Network) == g.Network && len(router.Nats) > 0
		}
		return nil
	})
	return hasNAT || err != nil
}
