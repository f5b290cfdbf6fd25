package vertex

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	aiplatform "google.golang.org/api/aiplatform/v1"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/machine"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

// Timeout is the platform's own bound on a run. Vertex cannot requeue, so it covers every attempt,
// the build of an environment, and the last save.
func Timeout(p *plan.Plan) time.Duration {
	return p.TimeLimit()*time.Duration(p.MostAttempts()*p.Rounds()) + p.SupplyLimit() + plan.SaveTime
}

// Draft returns the request for a plan, and what is wrong with it that needs no call to find.
func (b *Backend) Draft(p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	pools, problems := layOut(p)
	spot := p.Roles[0].Resources.Spot
	if slices.ContainsFunc(p.Roles, func(r plan.Role) bool { return r.Resources.Spot != spot }) {
		problems.Add(problem.Errorf(problem.CloudRequestInvalid, "a Vertex AI job is Spot as a whole, and only some roles have use_spot").
			WithFix("set use_spot for all of them or none; a gce target can mix them"))
	}
	spec := &aiplatform.GoogleCloudAiplatformV1CustomJobSpec{
		ServiceAccount: google.SettingsOf(p.Target.Options).ServiceAccount, EnableWebAccess: google.SettingsOf(p.Target.Options).WebAccess,
		Scheduling: &aiplatform.GoogleCloudAiplatformV1Scheduling{Timeout: fmt.Sprintf("%ds", Timeout(p)/time.Second)},
	}
	if spot {
		spec.Scheduling.Strategy = "SPOT"
	}
	request := backend.Request{Key: k}
	for _, pool := range pools {
		disk := &aiplatform.GoogleCloudAiplatformV1DiskSpec{BootDiskSizeGb: pool.disk}
		if strings.HasPrefix(pool.machine.Name, "a4-") { // it takes no other kind, and the default is pd-ssd
			disk.BootDiskType = "hyperdisk-balanced"
		}
		spec.WorkerPoolSpecs = append(spec.WorkerPoolSpecs, &aiplatform.GoogleCloudAiplatformV1WorkerPoolSpec{
			ReplicaCount: int64(len(pool.machines)),
			MachineSpec: &aiplatform.GoogleCloudAiplatformV1MachineSpec{
				MachineType: pool.machine.Name, AcceleratorType: pool.machine.GPU.Vertex, AcceleratorCount: int64(pool.machine.GPUs),
			},
			DiskSpec:      disk,
			ContainerSpec: &aiplatform.GoogleCloudAiplatformV1ContainerSpec{ImageUri: pool.image, Command: []string{"/bin/sh", "-c", b.bootstrap(p, k)}},
		})
		if pool.disk < 100 {
			problems.Add(problem.Errorf(problem.CloudRequestInvalid, "a disk on Vertex AI has at least 100 GB, and disk_size is %d GB", pool.disk).WithFix("raise it, or leave it out"))
		}
		request.Notes = append(request.Notes, fmt.Sprintf("billed: %s, in %s", machine.Billed(len(pool.machines), pool.machine.String(), spot, strings.Join(pool.roles, " and ")), pool.image))
	}
	request.Notes = append(request.Notes, "billed for at most "+units.Duration(Timeout(p)))
	if n := p.MostAttempts() * p.Rounds(); n > 1 {
		request.Notes[len(pools)] += fmt.Sprintf(": %d attempts of %s, and time to save", n, units.Duration(p.TimeLimit()))
	}
	if p.NeedsSupplies() {
		request.Notes[len(pools)] += ", which includes getting the environment and inputs"
	}
	name := []rune(p.Name)
	body, _ := json.MarshalIndent(aiplatform.GoogleCloudAiplatformV1CustomJob{ // it is plain data
		DisplayName: string(name[:min(len(name), 100)]) + " " + p.ID, Labels: google.Labels(b.Store.Address(), p.ID), JobSpec: spec,
	}, "", "  ")
	request.Text = text.Raw(google.Readable(body) + "\n")
	return request, problems
}

// bootstrap starts the runner in any image that has a shell. The job's own words stay
// out of the request, which Vertex copies into every replica's variables.
func (b *Backend) bootstrap(p *plan.Plan, k run.Key) string {
	key := run.RunnerDir + "/" + p.Runner
	args := slices.Concat([]string{process.RunnerVerb, "cloud"}, b.Store.Flags(), []string{"--run", p.ID})
	complaint := "sortie: the job's service account cannot read " + b.Store.Address()
	if account := google.SettingsOf(p.Target.Options).ServiceAccount; account != "" {
		complaint += "; run " + google.Grants(b.Project.ID, account, gcs.ObjectPermissions)
	}
	return gcs.Shell() + strings.Join([]string{
		fmt.Sprintf("obtain() { cp %s /tmp/sortie-runner || download %s /tmp/sortie-runner; }", text.Quote("/gcs/"+b.Store.Name+"/"+b.Store.Object(key)), b.Store.DownloadURL(key)),
		fmt.Sprintf("persist obtain || { echo %s >&2; exit 1; }", text.Quote(complaint)),
		"chmod +x /tmp/sortie-runner",
		"exec /tmp/sortie-runner " + text.Quote(args...),
	}, "\n")
}
