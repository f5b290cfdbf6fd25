package vertex

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

// permissions are what the user needs to run a job.
var permissions = []string{
	"aiplatform.customJobs.cancel",
	"aiplatform.customJobs.create",
	"aiplatform.customJobs.get",
	"aiplatform.customJobs.list",
}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	ofSecrets := b.PrepareSecrets(ctx, p)
	request, ofRequest := b.Draft(p, k)

	checks := []func() problem.List{
		func() problem.List { return b.checkAPI(ctx) },
		func() problem.List { return b.Project.CheckCaller(ctx, permissions...) },
		func() problem.List { return b.checkQuota(ctx, p) },
	}
	if account := google.SettingsOf(p.Target.Options).ServiceAccount; account != "" {
		checks = append(checks,
			func() problem.List { return b.Project.CheckActAs(ctx, account) },
			func() problem.List { return b.CheckJobAccount(ctx, p, account, gcs.ObjectPermissions) },
		)
	}
	return request, slices.Concat(ofSecrets, ofRequest, google.Together(checks...))
}

func (b *Backend) checkAPI(ctx context.Context) problem.List {
	err := b.Project.API.ProbeJobs(ctx, b.Region, b.parent())
	return google.Required(err, b.Project.ID, "Vertex AI in "+b.Region)
}

// service is Vertex AI's name among a project's quotas.
const service = "aiplatform.googleapis.com"

// demandOf returns how much of each quota a plan takes, by metric.
func demandOf(p *plan.Plan) map[string]int64 {
	prefix := service + "/custom_model_training_"
	if p.Roles[0].Resources.Spot {
		prefix += "preemptible_"
	}

	needed := map[string]int64{}
	pools, _ := layOut(p) // Draft reports its problems.
	for _, pool := range pools {
		t := pool.machine
		replicas := len(pool.machines)
		switch {
		case t.GPUs > 0:
			needed[prefix+"nvidia_"+t.GPU.Quota+"_gpus"] += int64(replicas * t.GPUs)
		case t.HasGeneralCPUs():
			needed[prefix+"cpus"] += int64(replicas * t.CPUs)
		default:
			needed[prefix+t.Series()+"_cpus"] += int64(replicas * t.CPUs)
		}
	}
	return needed
}

// checkQuota compares the job with the limits. Quota that is only in use makes a job wait.
func (b *Backend) checkQuota(ctx context.Context, p *plan.Plan) problem.List {
	metrics, err := b.Project.API.ListQuotaMetrics(ctx, b.Project.ID, service)
	limits := map[string]int64{}
	for _, metric := range metrics {
		if limit, isLimited := limitIn(metric, b.Region); isLimited {
			limits[metric.Metric] = limit
		}
	}

	var problems problem.List
	needed := demandOf(p)
	for _, metric := range slices.Sorted(maps.Keys(needed)) {
		if limit, isLimited := limits[metric]; isLimited && limit < needed[metric] {
			const message = "the job needs %d of the quota %s in %s, and the project's limit is %d"
			short := problem.Errorf(problem.CloudQuota, message, needed[metric], metric, b.Region, limit)
			problems.Add(short.WithFix("%s", google.RaiseQuota(b.Project.ID)))
		}
	}
	return append(problems, google.Unchecked(err, b.Project.ID, "the quota")...)
}

// limitIn returns a region's own limit, or else the one for every region.
func limitIn(metric api.QuotaMetric, region string) (limit int64, isLimited bool) {
	var own, general *api.QuotaBucket
	for _, limit := range metric.ConsumerQuotaLimits {
		for _, bucket := range limit.QuotaBuckets {
			if bucket.Dimensions["region"] == region {
				own = &bucket
			} else if len(bucket.Dimensions) == 0 {
				general = &bucket
			}
		}
	}
	bucket := cmp.Or(own, general)
	if bucket == nil {
		return 0, false
	}
	return bucket.EffectiveLimit, bucket.EffectiveLimit >= 0
}
