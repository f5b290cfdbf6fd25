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
	for _, bundle := range []string{
		host["SSL_CERT_FILE"], host["REQUESTS_CA_BUNDLE"], "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	} {
		if info, err := os.Stat(bundle); err == nil && info.Mode().IsRegular() {
			env := shell.Environ{}
			for _, name := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"} {
				env[name] = certificateBundle
			}
			return []plan.Mount{{Inside: certificateBundle, Host: bundle, ReadOnly: true}}, env
		}
	}
	return nil, nil
}

// Inherited returns the few of the host's variables that mean the same inside a container.
func Inherited(host shell.Environ) shell.Environ {
	return host.Only("USER", "LOGNAME", "TZ", "SLURM_*", "SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GCE_METADATA_HOST",
		"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY").
		Without("SLURM_TMPDIR", "SLURM_CONF", "SLURM_JWT").With(shell.Environ{"HOME": Home, "TMPDIR": "/tmp"})
}
