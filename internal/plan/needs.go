package plan

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// Needs is what a role must have besides its code.
type Needs struct {
	Environment Environment `json:"environment,omitzero"`
	Image       *Image      `json:"image,omitempty"`
	Mounts      []Mount     `json:"mounts,omitempty"`
	Inputs      []Input     `json:"inputs,omitempty"`
	// Download has the steps that fetch models and data, where there is internet, before the job starts.
	Download []text.Raw `json:"download,omitempty"`
	// Secrets holds names, never values.
	Secrets []string `json:"secrets,omitempty"`
	// TargetSecrets are those of them that only the target gave.
	TargetSecrets []string `json:"target_secrets,omitempty"`
	Display       string   `json:"display,omitempty"`
}

// The kinds of display.
const (
	VirtualDisplay = "virtual"
	EGLDisplay     = "egl"
)

// An Environment is packages to install. Its files are paths in the snapshot.
type Environment struct {
	Requirements string `json:"requirements,omitempty"`
	Pyproject    string `json:"pyproject,omitempty"`
	Conda        string `json:"conda,omitempty"`
	R            string `json:"r,omitempty"`
	Python       string `json:"python,omitempty"`
}

// Files lists the files that the environment is made from.
func (e Environment) Files() []string {
	files := []string{e.Conda, e.Requirements, e.Pyproject, e.R}
	return slices.DeleteFunc(files, func(name string) bool { return name == "" })
}

// HasPython reports whether the environment brings a Python of its own.
func (e Environment) HasPython() bool { return e.Requirements+e.Pyproject+e.Conda+e.Python != "" }

// Data is a file or a folder that is on the target already, or that is sent there.
type Data struct {
	// There is its path on the target, if it was there already. It may use ~ and variables.
	There text.Raw `json:"there,omitempty"`
	// URL is its address in a bucket, if the target is to get it from there.
	URL string `json:"url,omitempty"`
	// Here is its path on the user's machine, and Tree the id of the copy that was sent.
	Here text.Raw `json:"here,omitempty"`
	Tree string   `json:"tree,omitempty"`
	// File is its name in that tree, if it is a single file.
	File text.Raw `json:"file,omitempty"`
	// Run is the Earlier that makes it, if one does. Path is its place in that run's working folder, or in outputs/.
	Run  string   `json:"run,omitempty"`
	Path text.Raw `json:"path,omitempty"`
}

// An Input is data that a job reads.
type Input struct {
	Name string `json:"name"`
	Data
	// At is its place in the project, if it lies inside it or has been given one.
	At text.Raw `json:"at,omitempty"`
}

// An Image is a container image.
type Image struct {
	// Given is the image as the user named it.
	Given  string `json:"given"`
	Format string `json:"format"`
	// Digest identifies its content. A file that was on the target already has none.
	Digest string `json:"digest,omitempty"`
	// Ref is what the target pulls, with its digest, if the format is Registry.
	Ref  string `json:"ref,omitempty"`
	Data Data   `json:"data,omitzero"`
}

// The formats of an image. A Dockerfile has become an archive by the time a plan is stored.
const (
	Registry      = "registry"
	DockerArchive = "docker-archive"
	OCIFolder     = "oci"
	SIF           = "sif"
	SquashFS      = "sqsh"
	Dockerfile    = "dockerfile"
)

// IsEngineFile reports whether the image is a file in one engine's own format, which is run as it is.
func (i *Image) IsEngineFile() bool { return i.Format == SIF || i.Format == SquashFS }

// A Mount shows a path of the host inside a container.
type Mount struct {
	Inside   string `json:"inside"`
	Host     string `json:"host"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// NeedsSupplies reports whether an image, an environment, an input or a download must be got ready before the run.
func (p *Plan) NeedsSupplies() bool {
	return slices.ContainsFunc(p.Roles, func(r Role) bool {
		return p.Engages(&r) || r.Environment != Environment{} || len(r.Inputs) > 0 || len(r.Download) > 0
	})
}

// Engages reports whether sortie must start a container engine for a role.
func (p *Plan) Engages(r *Role) bool { return r.Image != nil && !p.Target.Traits.PlatformRunsImage }

// BuildsAhead reports whether the supplies are got ready before the job is queued.
func (p *Plan) BuildsAhead() bool {
	return p.NeedsSupplies() && !p.Target.BuildInJob && !p.Target.Traits.MachinePerNode
}

// IsInProject reports whether a mount's source is a path in the job's working folder.
func (m Mount) IsInProject() bool {
	startsWith := func(prefix string) bool { return strings.HasPrefix(m.Host+"/", prefix) }
	return !startsWith("/") && !startsWith("~/") && !startsWith("$")
}

// HasSecrets reports whether any role has a secret. A webhook counts too, if it must be kept out of a bucket.
func (p *Plan) HasSecrets() bool {
	if p.Notify.Webhook && p.Target.Traits.DiskDiesWithRun {
		return true
	}
	return slices.ContainsFunc(p.Roles, func(r Role) bool { return len(r.Secrets) > 0 })
}

// Trees lists the ids of all the data that was sent for the run.
func (p *Plan) Trees() (ids []string) {
	for _, r := range p.Roles {
		for _, in := range r.Inputs {
			ids = append(ids, in.Tree)
		}
		if r.Image != nil {
			ids = append(ids, r.Image.Data.Tree)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// InputVariable returns the name of the variable that holds an input's path.
func InputVariable(name string) string { return "SORTIE_INPUT_" + inVariable(name) }

// Builder is the process whose log takes the output of builds. Before the job
// is submitted, that log is attempt 0's.
var Builder = Process{Role: "build"}

// IsBuilder reports whether a log is of builds. In the cloud each node has one, by its number.
func (p *Plan) IsBuilder(process Process) bool {
	return process.Role == Builder.Role && p.NeedsSupplies()
}
