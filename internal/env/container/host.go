package container

import (
	"os"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/plan"
)

// certificateBundle is where a container finds the host's certificate authorities.
const certificateBundle = "/.sortie/ca.pem"

// Trust returns the mount and the variables that make a container trust what its
// host does, such as a site's proxy, without showing it the rest of /etc.
func Trust(host shell.Environ) ([]plan.Mount, shell.Environ) {
	bundles := []string{
		host["SSL_CERT_FILE"],
		host["REQUESTS_CA_BUNDLE"],
		"/etc/ssl/certs/ca-certificates.crt",
		"/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem",
	}
	for _, bundle := range bundles {
		info, err := os.Stat(bundle)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		env := shell.Environ{}
		for _, name := range bundleVariables {
			env[name] = certificateBundle
		}
		return []plan.Mount{{Inside: certificateBundle, Host: bundle, ReadOnly: true}}, env
	}
	return nil, nil
}

// bundleVariables are those by which common tools find the certificate authorities.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"}

// Inherited returns the few of the host's variables that mean the same inside a container.
func Inherited(host shell.Environ) shell.Environ {
	kept := host.Only(
		"USER", "LOGNAME", "TZ", "SLURM_*", "SLURMD_NODENAME",
		"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GCE_METADATA_HOST",
		"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
	)
	kept = kept.Without("SLURM_TMPDIR", "SLURM_CONF", "SLURM_JWT")
	return kept.With(shell.Environ{"HOME": Home, "TMPDIR": "/tmp"})
}
