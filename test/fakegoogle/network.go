//go:build linux

package fakegoogle

import (
	"maps"
	"net/http"
	"path"
	"strings"
)

// subnets gives the network of each subnet in the region.
var subnets = map[string]string{"default": "default", "private": "lab-net"}

const computeURL = "https://www.googleapis.com/compute/v1/projects/" + Project

func subnetURL(name string) string { return computeURL + "/regions/" + Region + "/subnetworks/" + name }

func notFound(name string) refusal {
	return refuse(http.StatusNotFound, "The resource '%s' was not found", name)
}

// imageFamilies lists the public boot images. The project has one of its own, "ours".
var imageFamilies = map[string]string{
	"ubuntu-2204-lts": "ubuntu-os-cloud", "ubuntu-2404-lts-amd64": "ubuntu-os-cloud",
	"common-cu129-ubuntu-2204-nvidia-580": "deeplearning-platform-release", "common-cu129-ubuntu-2404-nvidia-580": "deeplearning-platform-release",
}

func isImage(address string) bool {
	name := path.Base(address)
	return strings.HasSuffix(address, "projects/"+Project+"/global/images/ours") ||
		strings.HasSuffix(address, "projects/"+imageFamilies[name]+"/global/images/family/"+name)
}

// baseOr returns the last part of a path, or "default" for none.
func baseOr(address string) string {
	if address == "" {
		return "default"
	}
	return path.Base(address)
}

func init() {
	getImage := func(_ *Cloud, r call) any {
		if !isImage(r.path) {
			return notFound(r.last())
		}
		return object{}
	}
	maps.Copy(handlers, map[string]handler{
		"compute.images.get":           {"compute.images.get", getImage},
		"compute.images.getFromFamily": {"", getImage},
		"compute.routers.list":         {"compute.routers.list", constant(object{})},
		"compute.networks.get": {"compute.networks.get", func(_ *Cloud, r call) any {
			for subnet, network := range subnets {
				if network == r.last() {
					return object{"name": network, "subnetworks": []string{computeURL + "/regions/europe-west4/subnetworks/far", subnetURL(subnet)}}
				}
			}
			return notFound(r.last())
		}},
		"compute.subnetworks.get": {"compute.subnetworks.get", func(c *Cloud, r call) any {
			name := r.last()
			if subnets[name] == "" {
				return notFound(name)
			}
			return object{"name": name, "selfLink": subnetURL(name), "network": computeURL + "/global/networks/" + subnets[name], "privateIpGoogleAccess": c.PrivateAccess}
		}},
	})
}
