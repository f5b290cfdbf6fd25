package kubernetes

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

const kubeconfigVariable = "KUBECONFIG"

// defaultKubeconfig returns the files that kubectl would read.
func defaultKubeconfig() []string {
	var files []string
	for _, file := range filepath.SplitList(os.Getenv(kubeconfigVariable)) {
		if absolute, err := filepath.Abs(file); err == nil && file != "" {
			files = append(files, absolute)
		}
	}
	if files != nil {
		return files
	}
	home, _ := os.UserHomeDir() // Without one, the file is reported as missing.
	return []string{filepath.Join(home, ".kube", "config")}
}

type kubeconfig struct {
	CurrentContext string       `yaml:"current-context"`
	Contexts       []namedEntry `yaml:"contexts"`
	Clusters       []namedEntry `yaml:"clusters"`
	Users          []namedEntry `yaml:"users"`
}

// A namedEntry has whichever part its list is for.
type namedEntry struct {
	Name    string                                    `yaml:"name"`
	Context struct{ Cluster, User, Namespace string } `yaml:"context"`
	Cluster clusterEntry                              `yaml:"cluster"`
	User    userEntry                                 `yaml:"user"`
}

type clusterEntry struct {
	Server     string `yaml:"server"`
	CAFile     string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	ServerName string `yaml:"tls-server-name"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
	ProxyURL   string `yaml:"proxy-url"`
}

type userEntry struct {
	Token     string   `yaml:"token"`
	TokenFile string   `yaml:"tokenFile"`
	CertFile  string   `yaml:"client-certificate"`
	CertData  string   `yaml:"client-certificate-data"`
	KeyFile   string   `yaml:"client-key"`
	KeyData   string   `yaml:"client-key-data"`
	Username  string   `yaml:"username"`
	Password  string   `yaml:"password"`
	As        string   `yaml:"as"`
	AsGroups  []string `yaml:"as-groups"`
	Plugin    *plugin  `yaml:"exec"`
	// Provider is the older form of a plugin, whose token kubectl keeps in the file.
	Provider struct{ Config map[string]string } `yaml:"auth-provider"`
}

// A kubeContext is one context of a kubeconfig, with its cluster and its user.
type kubeContext struct {
	name, namespace string
	cluster         clusterEntry
	user            userEntry
	// ca has the certificates that vouch for the server, if the file names any.
	ca []byte
}

// loadContext returns a context by its name, or the current one for "".
func loadContext(files []string, name string) (kubeContext, error) {
	config, err := readKubeconfigs(files)
	if err != nil {
		return kubeContext{}, err
	}
	if name == "" {
		name = config.CurrentContext
	}

	where := strings.Join(files, ", ")
	entry, hasContext := findEntry(config.Contexts, name)
	if !hasContext {
		var names []string
		for _, other := range config.Contexts {
			names = append(names, other.Name)
		}
		return kubeContext{}, problem.Errorf(problem.BadTarget, "%s has no context %q", where, name).
			WithFix("set the target's context to one of these: %s", text.Some(names, 20))
	}
	cluster, _ := findEntry(config.Clusters, entry.Context.Cluster)
	if cluster.Cluster.Server == "" {
		return kubeContext{}, problem.Errorf(problem.BadTarget, "the context %s in %s has no server", name, where).
			WithFix("get a new kubeconfig from the cluster's owner")
	}
	user, _ := findEntry(config.Users, entry.Context.User) // A proxy may need none.

	chosen := kubeContext{name: name, namespace: entry.Context.Namespace, cluster: cluster.Cluster, user: user.User}
	chosen.ca, err = dataOrFile(chosen.cluster.CAData, chosen.cluster.CAFile)
	return chosen, err
}

func findEntry(entries []namedEntry, name string) (namedEntry, bool) {
	at := slices.IndexFunc(entries, func(entry namedEntry) bool { return entry.Name == name })
	if at < 0 {
		return namedEntry{}, false
	}
	return entries[at], true
}

// readKubeconfigs merges files as kubectl does: the first to set a thing wins, and a missing file is passed over.
func readKubeconfigs(files []string) (kubeconfig, error) {
	var merged kubeconfig
	found := 0
	for _, file := range files {
		config, err := readKubeconfig(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return kubeconfig{}, err
		}

		found++
		if merged.CurrentContext == "" {
			merged.CurrentContext = config.CurrentContext
		}
		merged.Contexts = append(merged.Contexts, config.Contexts...)
		merged.Clusters = append(merged.Clusters, config.Clusters...)
		merged.Users = append(merged.Users, config.Users...)
	}
	if found == 0 {
		return kubeconfig{}, problem.Errorf(problem.NoCredentials, "there is no kubeconfig at %s", strings.Join(files, ", ")).
			WithFix("get one from the cluster's owner, and save it there or name it with the target's kubeconfig")
	}
	return merged, nil
}

// readKubeconfig also makes the paths in the file absolute, since they start at its folder.
func readKubeconfig(file string) (kubeconfig, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return kubeconfig{}, err
	}
	var config kubeconfig
	if err := yaml.Unmarshal([]byte(text.Decode(data)), &config); err != nil {
		// The parser's own message may quote a token.
		return kubeconfig{}, problem.Errorf(problem.BadYAML, "%s is not a kubeconfig", file).
			WithFix("get a new one from the cluster's owner; `kubectl config view` says what is wrong with it")
	}

	anchor := func(path *string) {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(filepath.Dir(file), *path)
		}
	}
	for i := range config.Clusters {
		anchor(&config.Clusters[i].Cluster.CAFile)
	}
	for i := range config.Users {
		user := &config.Users[i].User
		anchor(&user.TokenFile)
		anchor(&user.CertFile)
		anchor(&user.KeyFile)
		// A bare name is looked for on the PATH.
		if user.Plugin != nil && filepath.Base(user.Plugin.Command) != user.Plugin.Command {
			anchor(&user.Plugin.Command)
		}
	}
	return config, nil
}

// dataOrFile returns what a kubeconfig gives in base64, or else in a file, or else nothing.
func dataOrFile(encoded, file string) (data []byte, err error) {
	switch {
	case encoded != "":
		data, err = base64.StdEncoding.DecodeString(encoded)
	case file != "":
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, badKubeconfig(err)
	}
	return data, nil
}

func badKubeconfig(err error) error {
	return problem.Errorf(problem.NoCredentials, "the kubeconfig cannot be used: %w", err).
		WithFix("mend that, or get a new one from the cluster's owner")
}

// identity tells one cluster from another. It goes by the certificates if there are any, since
// an address changes with a tunnel's port. Clusters behind one proxy differ in their paths.
func (c kubeContext) identity() string {
	name := c.cluster.Server
	if server, err := url.Parse(name); err == nil && len(c.ca) > 0 {
		name = strings.TrimSpace(string(c.ca)) + strings.TrimRight(server.Path, "/")
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:8])
}

// transport returns the way to the cluster's server.
func (c kubeContext) transport(login *login) (*http.Transport, error) {
	config := &tls.Config{
		ServerName:           c.cluster.ServerName,
		InsecureSkipVerify:   c.cluster.Insecure,
		GetClientCertificate: login.certificate,
	}
	if len(c.ca) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(c.ca) {
			return nil, badKubeconfig(errors.New("its certificate-authority holds no certificate"))
		}
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	transport.ReadBufferSize = 64 << 10
	transport.ResponseHeaderTimeout = callTimeout
	// This notices a connection that died while the laptop slept.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second}
	if c.cluster.ProxyURL != "" {
		proxy, err := url.Parse(c.cluster.ProxyURL)
		if err != nil {
			return nil, badKubeconfig(errors.New("its proxy-url is not a URL"))
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	return transport, nil
}
