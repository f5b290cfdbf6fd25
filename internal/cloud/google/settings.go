package google

import "github.com/sortie/sortie/internal/plan"

// Settings are a target's options for Google Cloud. A target of any kind may have an Endpoint, for its gs:// inputs.
type Settings struct {
	Project string `json:"project,omitempty"`
	Region  string `json:"region,omitempty"`
	Zone    string `json:"zone,omitempty"`
	// OwnBucket is set if sortie names the bucket, and so makes it.
	OwnBucket      bool   `json:"own_bucket,omitempty"`
	ServiceAccount string `json:"service_account,omitempty"`
	Endpoint       string `json:"endpoint,omitempty"`
	// InheritedRoles says that service accounts have roles that the project's policy does not show.
	InheritedRoles bool `json:"inherited_roles,omitempty"`
	// Unverified is set by a check that could not tell whether the machines can reach Google and delete themselves.
	Unverified bool `json:"unverified,omitempty"`

	NoKeeper     bool   `json:"no_keeper,omitempty"`
	Network      string `json:"network,omitempty"`
	Subnet       string `json:"subnet,omitempty"`
	InternalOnly bool   `json:"internal_only,omitempty"`
	// Shielded turns Secure Boot on, and Tags are the network tags that firewall rules go by.
	Shielded bool     `json:"shielded,omitempty"`
	Tags     []string `json:"network_tags,omitempty"`
	// WebAccess gives a Vertex AI job a terminal in the console.
	WebAccess bool   `json:"web_access,omitempty"`
	BootImage string `json:"boot_image,omitempty"`
	Runtime   string `json:"runtime_version,omitempty"`
}

// options is how Settings lie among a target's options.
type options struct {
	Google Settings `json:"google"`
}

// SettingsOf returns the settings among a target's options.
func SettingsOf(all plan.Options) Settings {
	var found options
	all.Decode(&found)
	return found.Google
}

// Into returns a target's options with these settings in them.
func (s Settings) Into(all plan.Options) plan.Options { return all.With(options{Google: s}) }
