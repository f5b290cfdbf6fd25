package kubernetes

import (
	"strconv"
	"strings"
)

// The labels of what sortie makes.
const (
	managerLabel = "app.kubernetes.io/managed-by"
	manager      = "sortie"
	runLabel     = "sortie/run"
	// accessLabel has the name of an access pod's Job.
	accessLabel = "sortie/access"
	kueueLabel  = "kueue.x-k8s.io/queue-name"
)

const (
	mainContainer = "main"
	homePath      = "/home/sortie"
)

// A template is that of a pod which is being put together.
type template struct {
	settings settings
	labels   object
	// spec is the pod's, and main its container.
	spec, main object
	// fetcher, if set, is a container that runs first.
	fetcher object

	env, mounts, volumes []object
}

// newTemplate begins a pod that runs a script, and that the restricted Pod Security level admits in any image.
func newTemplate(s settings, image, script string) *template {
	t := &template{
		settings: s,
		labels:   object{managerLabel: manager},
		main:     s.container(mainContainer, image, script),
		spec: object{
			"restartPolicy":                "Never",
			"automountServiceAccountToken": false,
			"enableServiceLinks":           false,
			"nodeSelector":                 object{"kubernetes.io/arch": arch, "kubernetes.io/os": "linux"},
			"securityContext": object{
				"runAsUser":      s.user(),
				"runAsGroup":     s.user(),
				"runAsNonRoot":   s.user() != 0,
				"seccompProfile": object{"type": "RuntimeDefault"},
			},
		},
	}

	// An image need not have these folders, or let this user write to them.
	t.mount("tmp", "/tmp", object{"emptyDir": object{}})
	if s.user() != 0 {
		t.mount("home", homePath, object{"emptyDir": object{}})
		t.setVariable("HOME", homePath)
		t.setVariable("USER", "sortie") // Python looks here first, and then fails if the image does not know the id.
	}
	if s.Claim != "" {
		t.mountClaim()
	}
	return t
}

// container returns one that runs a script.
func (s settings) container(name, image, script string) object {
	security := object{"allowPrivilegeEscalation": false}
	if s.user() != 0 { // Root is wanted for what its capabilities allow, such as installing packages.
		security["capabilities"] = object{"drop": []string{"ALL"}}
	}
	return object{
		"name":  name,
		"image": image,
		// Kubernetes itself expands $(NAME), and takes $$ for a dollar.
		"command":                  []string{"/bin/sh", "-c", strings.ReplaceAll(script, "$", "$$")},
		"securityContext":          security,
		"terminationMessagePolicy": "FallbackToLogsOnError",
	}
}

func (t *template) mountClaim() {
	s := t.settings
	t.mount("store", mountPath(s.Claim), object{"persistentVolumeClaim": object{"claimName": s.Claim}})

	// A new disk belongs to root until a pod names its group. On a shared claim that would change everyone's files.
	if s.OneNode {
		security := child(t.spec, "securityContext")
		security["fsGroup"] = s.user()
		security["fsGroupChangePolicy"] = "OnRootMismatch"
	}
}

// mount adds a volume, which all of the pod's containers have at a path.
func (t *template) mount(name, path string, source object) {
	source["name"] = "sortie-" + name
	t.volumes = append(t.volumes, source)
	t.mounts = append(t.mounts, object{"name": source["name"], "mountPath": path})
}

func (t *template) setVariable(name, value string) {
	t.env = append(t.env, object{"name": name, "value": strings.ReplaceAll(value, "$", "$$")})
}

// finish returns the template, with the target's overlay.
func (t *template) finish() object {
	t.main["env"] = t.env
	t.main["volumeMounts"] = t.mounts
	t.spec["containers"] = []object{t.main}
	t.spec["volumes"] = t.volumes
	if t.fetcher != nil {
		t.spec["initContainers"] = []object{t.fetcher}
	}
	finished := withOverlay(object{"metadata": object{"labels": t.labels}, "spec": t.spec}, t.settings.Pod)

	// The overlay may add variables and files that the way to the bucket needs, such as a proxy's.
	if t.fetcher != nil {
		spec := child(finished, "spec")
		main := firstOf(spec, "containers")
		for _, key := range []string{"env", "envFrom", "volumeMounts"} {
			if value, isSet := main[key]; isSet {
				firstOf(spec, "initContainers")[key] = value
			}
		}
	}
	return finished
}

// newJob returns a Job of this many pods, in the target's queue.
func (s settings) newJob(name string, podTemplate object, count int) object {
	made := object{
		"apiVersion": "batch/v1",
		"kind":       "Job",
		"metadata": object{
			"name": name,
			// A site's policy may want the overlay's labels on the Job too.
			"labels": mergeObjects(object{}, child(podTemplate, "metadata", "labels")),
		},
		"spec": object{"completions": count, "parallelism": count, "backoffLimit": 0, "template": podTemplate},
	}

	switch s.queueSystem() {
	case kueue:
		child(made, "metadata", "labels")[kueueLabel] = s.Queue
		child(made, "spec")["suspend"] = true
	case volcano:
		child(podTemplate, "spec")["schedulerName"] = "volcano"
		child(podTemplate, "metadata", "annotations")["scheduling.volcano.sh/queue-name"] = s.Queue
		child(made, "metadata", "annotations")["scheduling.volcano.sh/queue-name"] = s.Queue
	case kai:
		child(podTemplate, "spec")["schedulerName"] = "kai-scheduler"
		child(podTemplate, "metadata", "labels")["kai.scheduler/queue"] = s.Queue
		child(made, "metadata", "labels")["kai.scheduler/queue"] = s.Queue
	}
	return made
}

// gangAnnotations has, for the systems that must be told, where a Job says how many of its pods start together.
var gangAnnotations = map[string]string{
	volcano: "scheduling.volcano.sh/group-min-member",
	kai:     "kai.scheduler/batch-min-member",
}

func (s settings) startTogether(made object, count int) {
	if annotation := gangAnnotations[s.queueSystem()]; annotation != "" {
		child(made, "metadata", "annotations")[annotation] = strconv.Itoa(count)
	}
}

// podOf returns a pod such as a Job would make, for a rehearsal. Admission judges pods more strictly than Jobs.
func podOf(made object) object {
	podTemplate := child(made, "spec", "template")
	meta := mergeObjects(object{"name": child(made, "metadata")["name"]}, child(podTemplate, "metadata"))
	return object{"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": podTemplate["spec"]}
}
