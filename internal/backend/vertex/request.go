package vertex

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

// timeoutOf returns the platform's own bound on a run. Vertex cannot requeue, so it covers every attempt,
// the build of an environment, and the last save.
func timeoutOf(p *plan.Plan) time.Duration {
	return p.TimeLimit()*time.Duration(p.MostAttempts()*p.Rounds()) + p.SupplyLimit() + plan.SaveTime
}

// Draft returns the request for a plan, and what is wrong with it that needs no call to find.
func (b *Backend) Draft(p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	pools, problems := layOut(p)
	problems.Add(checkPools(p, pools)...)

	settings := google.SettingsOf(p.Target.Options)
	spec := api.JobSpec{
		ServiceAccount:  settings.ServiceAccount,
		EnableWebAccess: settings.WebAccess,
		Scheduling:      api.JobScheduling{Timeout: api.Seconds(timeoutOf(p))},
	}
	if p.Roles[0].Resources.Spot {
		spec.Scheduling.Strategy = "SPOT"
	}
	for _, pool := range pools {
		spec.WorkerPoolSpecs = append(spec.WorkerPoolSpecs, poolSpec(pool, b.bootstrap(p)))
	}

	job := api.CustomJob{
		DisplayName: fmt.Sprintf("%.100s %s", p.Name, p.ID),
		Labels:      google.Labels(b.Store.Address(), p.ID),
		JobSpec:     spec,
	}
	return backend.Request{Key: k, Text: google.RequestText(job), Notes: notesOf(p, pools)}, problems
}

// smallestDisk is in GB.
const smallestDisk = 100

// checkPools finds what Vertex would refuse in a job's pools.
func checkPools(p *plan.Plan, pools []pool) problem.List {
	var problems problem.List
	differsInSpot := func(r plan.Role) bool { return r.Resources.Spot != p.Roles[0].Resources.Spot }
	if slices.ContainsFunc(p.Roles, differsInSpot) {
		const message = "a Vertex AI job is Spot as a whole, and only some roles have use_spot"
		problems.Add(problem.Errorf(problem.CloudRequestInvalid, message).
			WithFix("set use_spot for all of them or none; a gce target can mix them"))
	}
	for _, pool := range pools {
		if pool.disk < smallestDisk {
			const message = "a disk on Vertex AI has at least %d GB, and disk_size is %d GB"
			problems.Add(problem.Errorf(problem.CloudRequestInvalid, message, smallestDisk, pool.disk).
				WithFix("raise it, or leave it out"))
		}
	}
	return problems
}

func poolSpec(pool pool, script string) api.WorkerPool {
	spec := api.WorkerPool{
		ReplicaCount: int64(len(pool.machines)),
		MachineSpec: api.MachineSpec{
			MachineType:      pool.machine.Name,
			AcceleratorType:  pool.machine.GPU.Vertex,
			AcceleratorCount: pool.machine.GPUs,
		},
		DiskSpec:      api.DiskSpec{BootDiskSizeGB: pool.disk},
		ContainerSpec: api.ContainerSpec{ImageURI: pool.image, Command: []string{"/bin/sh", "-c", script}},
	}
	if pool.machine.Series() == "a4" { // It takes no other kind, and the default is pd-ssd.
		spec.DiskSpec.BootDiskType = "hyperdisk-balanced"
	}
	return spec
}

// notesOf tells the user what is billed, and for how long.
func notesOf(p *plan.Plan, pools []pool) []string {
	var notes []string
	for _, pool := range pools {
		roles := strings.Join(pool.roles, " and ")
		machines := machine.Billed(len(pool.machines), pool.machine.String(), p.Roles[0].Resources, roles)
		notes = append(notes, fmt.Sprintf("billed: %s, in %s", machines, pool.image))
	}

	longest := "billed for at most " + units.Duration(timeoutOf(p))
	if attempts := p.MostAttempts() * p.Rounds(); attempts > 1 {
		longest += fmt.Sprintf(": %d attempts of %s, and time to save", attempts, units.Duration(p.TimeLimit()))
	}
	if p.NeedsSupplies() {
		longest += ", which includes getting the environment and inputs"
	}
	return append(notes, longest)
}

// bootstrap starts the runner in any image that has a shell. The job's own words stay
// out of the request, which Vertex copies into every replica's variables.
func (b *Backend) bootstrap(p *plan.Plan) string {
	key := run.RunnerDir + "/" + p.Runner
	mounted := text.Quote("/gcs/" + b.Store.Name + "/" + b.Store.Object(key))
	args := slices.Concat([]string{process.RunnerVerb, "cloud"}, b.Store.Flags(), []string{"--run", p.ID})
	complaint := "sortie: the job's service account cannot read " + b.Store.Address()
	if account := google.SettingsOf(p.Target.Options).ServiceAccount; account != "" {
		complaint += "; run " + google.Grants(b.Project.ID, account, gcs.ObjectPermissions)
	}

	return gcs.Shell() + strings.Join([]string{
		fmt.Sprintf("obtain() { cp %s /tmp/sortie-runner || download %s /tmp/sortie-runner; }",
			mounted, b.Store.DownloadURL(key)),
		fmt.Sprintf("persist obtain || { echo %s >&2; exit 1; }", text.Quote(complaint)),
		"chmod +x /tmp/sortie-runner",
		"exec /tmp/sortie-runner " + text.Quote(args...),
	}, "\n")
}
