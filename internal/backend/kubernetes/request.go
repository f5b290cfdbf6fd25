package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/secret"
)

// jobAfterlife is how long a Job that has ended stays, if no client comes by to delete it.
// For that long the cluster can still say why a pod was killed.
const jobAfterlife = time.Hour

const (
	// secretsPath is where a pod has the run's Secret.
	secretsPath = "/sortie/secrets"
	// secretsKey is the part of that Secret which has the job's own secrets.
	secretsKey = "job"
	// podVariable tells the runner its pod's name.
	podVariable = "SORTIE_POD"
)

// The annotations of a run's Jobs.
const (
	// runnerAnnotation has the runner's key in the store.
	runnerAnnotation = "sortie/runner"
	// secretsAnnotation is there if the job has secrets, and sweepAnnotation if it is a sweep.
	secretsAnnotation = "sortie/secrets"
	sweepAnnotation   = "sortie/sweep"
	// incompleteAnnotation is on the first Job until all else of the run has been made.
	incompleteAnnotation = "sortie/incomplete"
)

// A manifest is a request's text. The first item is the Job that owns the others.
// The run's Secret is left out, since a request is printed and stored.
type manifest struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Items      []object `json:"items"`
}

// Draft implements backend.Service.
func (b *Backend) Draft(p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	pools := layOut(p)
	made, problems := b.objectsFor(p, pools)

	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(manifest{APIVersion: "v1", Kind: "List", Items: made}) // It is plain data.
	return backend.Request{Key: k, Text: text.Raw(encoded.String()), Notes: notesOf(p, pools)}, problems
}

func (b *Backend) objectsFor(p *plan.Plan, pools []pool) ([]object, problem.List) {
	s := settingsOf(p.Target.Options)
	problems := checkLayout(p, pools)
	var made []object
	for _, pl := range pools {
		wanted, err := s.acceleratorFor(pl.shape.Resources)
		problems.Add(problem.From(err)...)

		made = append(made, jobFor(p, pl, b.templateFor(p, pl, wanted)))
		if pl.spansHosts() {
			made = append(made, serviceFor(p, pl))
		}
	}
	return made, problems
}

func jobFor(p *plan.Plan, pl pool, podTemplate object) object {
	s := settingsOf(p.Target.Options)
	count := pl.nodes * p.Workers()
	made := s.newJob(pl.name, podTemplate, count)
	s.startTogether(made, pl.nodes)

	annotations := child(made, "metadata", "annotations")
	annotations[runnerAnnotation] = runnerKey(p)
	if p.HasSecrets() {
		annotations[secretsAnnotation] = "true"
	}
	if p.Sweep != nil {
		annotations[sweepAnnotation] = "true"
	}

	spec := child(made, "spec")
	spec["completionMode"] = "Indexed"
	spec["ttlSecondsAfterFinished"] = seconds(jobAfterlife)
	spec["backoffLimit"], spec["podFailurePolicy"] = failurePolicy(p, count)
	if pl.first == 0 && count > 1 { // Once the leader has left, a pod that still waits for a node has nothing to do.
		spec["successPolicy"] = object{"rules": []object{{"succeededIndexes": "0"}}}
	}
	return made
}

// The codes with which a pod's runner exits, other than 0.
const (
	// exitFailed says that the run has failed.
	exitFailed = 1
	// exitUnfinished says that the runner was stopped before the run's end.
	exitUnfinished = run.ExitSortie
)

// failurePolicy says which pods are replaced. One that the cluster has taken away always is, since its
// replacement then either goes on or records why the run has ended. Some schedulers preempt with a plain delete,
// which only the runner's code shows. With such a policy, Kubernetes replaces a pod only once it has stopped.
func failurePolicy(p *plan.Plan, count int) (backoffLimit int, policy object) {
	ends := object{"operator": "NotIn", "values": []int{exitUnfinished}}
	switch {
	case p.Sweep != nil: // A trial that gets its pod killed must not end the others.
		backoffLimit = p.Sweep.Trials*p.MostAttempts()*len(p.Nodes()) + count
		ends = object{"operator": "In", "values": []int{exitFailed}}
	case p.Resume != nil:
		backoffLimit = p.MaxAttempts() * count
	}
	ends["containerName"] = mainContainer

	rules := []object{
		{"action": "Ignore", "onPodConditions": []object{{"type": "DisruptionTarget", "status": "True"}}},
		{"action": "FailJob", "onExitCodes": ends},
	}
	return backoffLimit, object{"rules": rules}
}

// serviceFor gives a slice's hosts the names by which GKE tells them of each other.
func serviceFor(p *plan.Plan, pl pool) object {
	return object{
		"apiVersion": "v1",
		"kind":       "Service",
		"metadata":   object{"name": pl.name, "labels": object{managerLabel: manager, runLabel: p.ID}},
		"spec":       object{"clusterIP": "None", "selector": object{"job-name": pl.name}},
	}
}

func (b *Backend) templateFor(p *plan.Plan, pl pool, wanted accelerator) object {
	s := settingsOf(p.Target.Options)
	t := newTemplate(s, pl.shape.image, b.scriptFor(p, pl))
	t.labels[runLabel] = p.ID
	t.spec["terminationGracePeriodSeconds"] = seconds(podGrace(p))
	t.spec["activeDeadlineSeconds"] = seconds(podLife(p))
	t.env = append(t.env, object{"name": podVariable, "valueFrom": object{"fieldRef": object{"fieldPath": "metadata.name"}}})

	amounts := amountsFor(pl.shape, wanted)
	t.main["resources"] = object{"requests": amounts, "limits": amounts}
	t.mount("scratch", "/var/tmp", object{"emptyDir": object{}})
	// The usual 64 MB are too few for a data loader's workers.
	t.mount("shm", "/dev/shm", object{"emptyDir": object{"medium": "Memory", "sizeLimit": amounts["memory"]}})

	var secretFiles []object
	if p.HasSecrets() {
		t.setVariable(secret.FolderVariable, secretsPath)
		secretFiles = append(secretFiles, object{"key": secretsKey, "path": run.Folder(p.ID).Secrets()})
	}
	if b.bucket != nil {
		secretFiles = append(secretFiles, b.bucket.secretFiles()...)
		b.addFetcher(t, p, amounts)
	}
	if secretFiles != nil {
		t.mount("secrets", secretsPath, object{"secret": object{"secretName": jobName(p.ID), "items": secretFiles}})
	}

	t.place(pl, wanted)
	finished := t.finish()
	requireAnyOf(finished, wanted.alternatives())
	return finished
}

// amountsFor returns what a pod asks for, by resource.
func amountsFor(s shape, wanted accelerator) map[string]string {
	amounts := map[string]string{"cpu": strconv.Itoa(s.CPUs), "memory": formatBytes(s.Memory)}
	if s.Disk > 0 {
		amounts["ephemeral-storage"] = formatBytes(s.Disk)
	}
	if wanted.count > 0 {
		amounts[wanted.resource] = strconv.Itoa(wanted.count)
	}
	return amounts
}

// claimLabel is on the pods that must share a node, since they share a claim that only one node can mount.
const claimLabel = "sortie/claim"

// place says which nodes may take a pod.
func (t *template) place(pl pool, wanted accelerator) {
	selector := child(t.spec, "nodeSelector")
	for label, value := range wanted.allOf {
		selector[label] = value
	}
	if pl.shape.InstanceType != "" {
		selector[instanceLabel] = pl.shape.InstanceType
	}
	if wanted.count > 0 {
		t.spec["tolerations"] = []object{{"key": wanted.resource, "operator": "Exists", "effect": "NoSchedule"}}
	}
	if pl.spansHosts() {
		t.spec["subdomain"] = pl.name
	}

	// On another node it would hold its GPUs while it waits for the claim.
	if t.settings.OneNode {
		t.labels[claimLabel] = shortHash(t.settings.Claim)
		beside := object{
			"topologyKey":   "kubernetes.io/hostname",
			"labelSelector": object{"matchLabels": object{claimLabel: t.labels[claimLabel]}},
		}
		child(t.spec, "affinity", "podAffinity")["requiredDuringSchedulingIgnoredDuringExecution"] = []object{beside}
	}
}

// scriptFor returns the main container's, which ends by becoming the runner. The job's own words stay in the store.
func (b *Backend) scriptFor(p *plan.Plan, pl pool) string {
	greeting := "echo " + text.Quote("sortie: `sortie logs "+p.ID+"` shows the job's output")
	start := func(runner string, storeFlags []string) string {
		flags := []string{"--run", p.ID, "--placement", pl.placement()}
		return "exec " + text.Quote(slices.Concat([]string{runner, process.RunnerVerb, "cloud"}, storeFlags, flags)...)
	}
	if b.bucket != nil {
		lines := append([]string{greeting}, b.bucket.variables()...)
		return strings.Join(append(lines, start(fetchedRunner, b.bucket.flags())), "\n")
	}

	runner := path.Join(b.root, runnerKey(p))
	log := path.Join(b.root, run.Folder(p.ID).RunnerLog())
	return strings.Join([]string{
		greeting,
		// The run may have been removed while this pod was waiting.
		fmt.Sprintf("cd %s || exit; [ -d %s ] || exit 0", text.Quote(b.root), text.Quote(path.Dir(log))),
		fmt.Sprintf("[ -x %s ] || chmod 700 %[1]s", text.Quote(runner)),
		start(runner, []string{"--root", b.root}) + " >>" + text.Quote(log) + " 2>&1",
	}, "\n")
}

// notesOf tells the user what the job will get.
func notesOf(p *plan.Plan, pools []pool) []string {
	var notes []string
	for _, pl := range pools {
		has := []string{text.Count(pl.shape.CPUs, "CPU"), units.Size(pl.shape.Memory) + " of memory"}
		if pl.shape.GPUs > 0 {
			has = append(has, text.Count(pl.shape.GPUs, strings.TrimSpace(pl.shape.GPUType+" GPU")))
		}
		notes = append(notes, fmt.Sprintf("%s for %s: %s, in %s", text.Count(pl.nodes*p.Workers(), "pod"),
			strings.Join(pl.roles, " and "), strings.Join(has, ", "), pl.shape.image))
	}

	if len(pools) > 1 && settingsOf(p.Target.Options).Queue != "" {
		notes = append(notes, "roles of unlike shape are queued apart; `layout: packed` makes them one gang")
	}
	if p.Time == 0 {
		notes = append(notes, "the job sets no time limit, and gets "+units.Duration(p.TimeLimit()))
	}
	if slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.Spot }) {
		notes = append(notes, "use_spot is not used here; the target's `pod` can pick Spot nodes")
	}
	return notes
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
