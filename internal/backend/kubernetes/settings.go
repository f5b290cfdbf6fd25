package kubernetes

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
)

// settings are a target's own options.
type settings struct {
	Kubeconfig []string `json:"kubeconfig,omitempty"`
	Context    string   `json:"context,omitempty"`
	Namespace  string   `json:"namespace,omitempty"`
	// Cluster identifies the cluster that the context led to.
	Cluster string `json:"cluster,omitempty"`
	// Implied names the keys that the target leaves to kubectl's defaults.
	Implied []string `json:"implied,omitempty"`

	Claim  string `json:"claim,omitempty"`
	Folder string `json:"folder,omitempty"`
	Image  string `json:"image,omitempty"`
	RunAs  *int64 `json:"run_as,omitempty"`

	Scheduler    string   `json:"scheduler,omitempty"`
	Queue        string   `json:"queue,omitempty"`
	Accelerators []string `json:"accelerators,omitempty"`
	// Pod is laid over the template of every pod.
	Pod         json.RawMessage `json:"pod,omitempty"`
	PodEndpoint string          `json:"pod_endpoint,omitempty"`
	PodIdentity bool            `json:"pod_identity,omitempty"`

	// The check settles these two for each run. OneNode is set if the claim can be mounted on only one
	// node at a time. Products has the names of the GPUs that the cluster's nodes were seen to have.
	OneNode  bool     `json:"one_node,omitempty"`
	Products []string `json:"products,omitempty"`
}

type storedSettings struct {
	Settings settings `json:"kubernetes"`
}

func settingsOf(options plan.Options) settings {
	var stored storedSettings
	options.Decode(&stored)
	return stored.Settings
}

func (s settings) into(options plan.Options) plan.Options { return options.With(storedSettings{s}) }

// resolve fills in what kubectl would use now. A run is stored with the result, so that it is still
// looked for in its own cluster after `kubectl config use-context`.
func (s *settings) resolve() {
	if s.Kubeconfig == nil {
		s.Kubeconfig = defaultKubeconfig()
		if os.Getenv(kubeconfigVariable) != "" {
			s.Implied = append(s.Implied, "kubeconfig")
		}
	}
	chosen, err := loadContext(s.Kubeconfig, s.Context)
	if err != nil {
		return // Other targets must stay usable, so this is reported at the first call.
	}

	if s.Context == "" {
		s.Context = chosen.name
		s.Implied = append(s.Implied, "context")
	}
	if s.Namespace == "" {
		s.Namespace = cmp.Or(chosen.namespace, "default")
		s.Implied = append(s.Implied, "namespace")
	}
	s.Cluster = chosen.identity()
}

const (
	defaultFolder = "sortie"
	// defaultUser is the id of the first ordinary user in most images that have one.
	defaultUser = 1000
	// The first image is for jobs, and the second for sortie's own containers, if the target names none.
	defaultImage       = "python:3.12"
	defaultHelperImage = "python:3.12-slim"
)

func (s settings) helperImage() string { return cmp.Or(s.Image, defaultHelperImage) }

func (s settings) user() int64 {
	if s.RunAs == nil {
		return defaultUser
	}
	return *s.RunAs
}

// The systems that can queue a job.
const (
	kueue   = "kueue"
	volcano = "volcano"
	kai     = "kai"
)

// queueSystem returns the system that the target's queue belongs to, or "" if it has none.
func (s settings) queueSystem() string {
	if s.Queue == "" {
		return ""
	}
	return cmp.Or(s.Scheduler, kueue)
}

// setting returns the Read of a key that goes into a target's settings.
func setting(read func(n yamlfile.Node, s *settings)) func(yamlfile.Node, *backend.Config) {
	return func(n yamlfile.Node, c *backend.Config) {
		s := settingsOf(c.Options)
		read(n, &s)
		c.Options = s.into(c.Options)
	}
}

var keys = []backend.Key{
	{
		Name:  "kubeconfig",
		Usage: "the kubeconfig `file` (default: the one that kubectl would use)",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Kubeconfig = []string{yamlfile.As(n, parsePath)} }),
	},
	{
		Name:  "context",
		Usage: "the kubeconfig's `context` (default: its current one)",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Context = n.Text() }),
	},
	{
		Name:  "namespace",
		Usage: "the `namespace` that jobs run in (default: the context's)",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Namespace = yamlfile.As(n, parseName) }),
	},
	{
		Name:  "volume",
		Usage: "the `claim` on which runs are kept, or claim/folder",
		Read: setting(func(n yamlfile.Node, s *settings) {
			s.Claim, s.Folder, _ = strings.Cut(yamlfile.As(n, parseVolume), "/")
		}),
	},
	{
		Name:  "bucket",
		Usage: "the `bucket` in which runs are kept",
		Read:  func(n yamlfile.Node, c *backend.Config) { c.Root = yamlfile.As(n, parseBucket) },
	},
	{
		Name:  "image",
		Usage: "the `image` for Kubernetes jobs that name none, and for reaching the store",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Image = yamlfile.As(n, yamlfile.ParseWord) }),
	},
	{
		Name:  "run_as",
		Usage: "the user `id` that pods run as (default 1000)",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.RunAs = new(yamlfile.As(n, parseUser)) }),
	},
	{
		Name:  "queue",
		Usage: "the `queue` that Kubernetes jobs wait in",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Queue = yamlfile.As(n, parseName) }),
	},
	{
		Name:  "scheduler",
		Usage: "the `system` that the queue belongs to: kueue (the default), volcano or kai",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Scheduler = n.OneOf(kueue, volcano, kai) }),
	},
	{
		Name:  "accelerators",
		Flag:  "accelerator",
		Usage: "how this cluster offers a GPU, as `MODEL=RESOURCE` or MODEL=LABEL=VALUE",
		Form:  backend.List,
		Read: setting(func(n yamlfile.Node, s *settings) {
			for _, item := range n.Items() {
				s.Accelerators = append(s.Accelerators, yamlfile.As(item, parseOffer))
			}
		}),
	},
	{
		Name:  "pod",
		Usage: "`YAML` to lay over the template of every pod",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.Pod = readOverlay(n) }),
	},
	{
		Name:  "pod_endpoint",
		Usage: "the bucket's server, by its `URL` as pods reach it, if that is another than here",
		Read:  setting(func(n yamlfile.Node, s *settings) { s.PodEndpoint = yamlfile.As(n, parseEndpoint) }),
	},
	{
		Name:  "pod_identity",
		Usage: "pods have credentials of their own for S3, so yours are not sent",
		Form:  backend.Switch,
		Read:  setting(func(n yamlfile.Node, s *settings) { s.PodIdentity = n.Bool() }),
	},
}

func badValue(value, what, fix string) error {
	return problem.Errorf(problem.BadValue, "%q is not %s", value, what).WithFix("%s", fix)
}

func parsePath(given string) (string, error) {
	if belowHome, ok := strings.CutPrefix(given, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, belowHome), err
	}
	if !filepath.IsAbs(given) {
		absolute, _ := filepath.Abs(given) // It is only a suggestion.
		return "", badValue(given, "a path that holds in every folder", "write it in full, as in "+absolute)
	}
	return given, nil
}

// Names end up in the addresses of calls, so their form is checked.
var nameForm = text.Pattern(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

func parseName(given string) (string, error) {
	if !nameForm().MatchString(given) {
		return "", badValue(given, "a name in Kubernetes", "use lower-case letters, digits, - and .")
	}
	return given, nil
}

func parseVolume(given string) (string, error) {
	volume := strings.TrimSuffix(given, "/")
	claim, _, _ := strings.Cut(volume, "/")
	if !nameForm().MatchString(claim) || !fs.ValidPath(volume) || strings.Contains(volume, "$") {
		const fix = "write a claim's name, such as shared, or a folder on it, such as shared/ada; a folder cannot have $ or .."
		return "", badValue(given, "a claim", fix)
	}
	return volume, nil
}

var bucketForm = text.Pattern(`^((?:s3|gs)://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9])((?:/[\w.-]*\w[\w.-]*)*)/?$`)

func parseBucket(given string) (string, error) {
	match := bucketForm().FindStringSubmatch(given)
	if match == nil {
		return "", badValue(given, "a bucket's address", "write s3://name/folder or gs://name/folder")
	}
	return match[1] + cmp.Or(match[2], "/"+defaultFolder), nil
}

func parseUser(given string) (int64, error) {
	id, err := strconv.ParseInt(given, 10, 32)
	if err != nil || id < 0 {
		return 0, badValue(given, "a user's id", "write a number, such as 1000, or 0 for root")
	}
	return id, nil
}

var offerForm = text.Pattern(`^[\w.-]+=([\w.-]+/[\w.-]+|[\w./-]+=[\w.-]+)$`)

func parseOffer(given string) (string, error) {
	if !offerForm().MatchString(given) {
		const fix = "write MODEL=RESOURCE, as in A100=nvidia.com/a100, or MODEL=LABEL=VALUE, as in A100=pool=big"
		return "", badValue(given, "a way to get a GPU", fix)
	}
	return given, nil
}

func parseEndpoint(given string) (string, error) {
	u, err := url.Parse(given)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return "", badValue(given, "a base URL", "write it as https://host")
	}
	return strings.TrimRight(given, "/"), nil
}

// readOverlay takes a mapping, or a text that holds one, as a flag gives it.
func readOverlay(n yamlfile.Node) json.RawMessage {
	var overlay struct {
		Metadata object `yaml:"metadata" json:"metadata,omitempty"`
		Spec     object `yaml:"spec" json:"spec,omitempty"`
		Others   object `yaml:",inline" json:"-"`
	}
	var err error
	if n.IsScalar() {
		err = yaml.Unmarshal([]byte(n.Text()), &overlay)
	} else {
		err = n.Decode(&overlay)
	}

	encoded, encodeErr := json.Marshal(overlay)
	if err != nil || encodeErr != nil || len(overlay.Others) > 0 {
		n.Fail("this is not a pod's template", "write a mapping with `metadata` or `spec`, "+
			"as in {spec: {priorityClassName: low}}")
		return nil
	}
	return encoded
}
