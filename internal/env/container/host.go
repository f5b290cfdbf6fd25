package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/env/gpu"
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

// networkVariables are those by which a site leads NCCL, MPI and their like to its fast network.
var networkVariables = []string{
	"NCCL_*", "RCCL_*", "TORCH_NCCL_*", "GLOO_*", "NVSHMEM_*", "HSA_*",
	"FI_*", "OFI_*", "UCX_*", "PSM2_*", "PSM3_*", "CXI_*", "SLINGSHOT_*", "MPICH_*", "OMPI_MCA_*",
}

// Inherited returns the few of the host's variables that mean the same inside a container.
func Inherited(host shell.Environ) shell.Environ {
	kept := host.Only(slices.Concat(networkVariables, gpu.Variables, []string{
		"USER", "LOGNAME", "TZ", "SLURM_*", "SLURMD_NODENAME", "CUDA_DEVICE_ORDER", "GCE_METADATA_HOST",
		"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
	})...)
	// These describe the host's files, or its own copy of a library.
	kept = kept.Without("SLURM_TMPDIR", "SLURM_CONF", "SLURM_JWT",
		"NCCL_VERSION", "NCCL_HOME", "NCCL_ROOT*", "NCCL_DIR", "UCX_HOME", "UCX_ROOT", "UCX_DIR", "MPICH_DIR", "HSA_PATH")
	return kept.With(shell.Environ{"HOME": Home, "TMPDIR": "/tmp"})
}

// Inherited is the function of that name, less the variables that the site has the engine set to something else.
func (e Engine) Inherited(host shell.Environ) shell.Environ {
	if !UsesSIF(e.Name) {
		return Inherited(host)
	}
	var overridden []string
	for name := range e.siteSettings {
		if _, inside, isVariable := strings.Cut(name, "ENV_"); isVariable {
			overridden = append(overridden, inside)
		}
	}
	return Inherited(host.Without(overridden...))
}

// NetworkDevices lists this machine's devices for InfiniBand, RoCE, EFA, Slingshot and Omni-Path.
func NetworkDevices() (devices []string) {
	for _, pattern := range []string{"/dev/infiniband/*", "/dev/cxi*", "/dev/hfi1_*", "/dev/gdrdrv"} {
		paths, _ := filepath.Glob(pattern) // The patterns are well formed.
		for _, path := range paths {
			if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeCharDevice != 0 {
				devices = append(devices, path)
			}
		}
	}
	return devices
}
