package vertex

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	serviceusage "google.golang.org/api/serviceusage/v1beta1"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/gcs"
)

var permissions = []string{"aiplatform.customJobs.cancel", "aiplatform.customJobs.create", "aiplatform.customJobs.get", "aiplatform.customJobs.list"}

// Prepare implements backend.Backend.
func (b *Backend) Prepare(ctx context.Context, p *plan.Plan, k run.Key) (backend.Request, problem.List) {
	secrets := b.PrepareSecrets(ctx, p)
	request, problems := b.Draft(p, k)
	checks := []func() problem.List{
		func() problem.List {
			_, err := b.jobs().List(b.parent()).PageSize(1).Context(ctx).Do()
			return google.Required(err, b.Project.ID, "Vertex AI in "+b.Region)
		},
		func() problem.List { return b.Project.CheckCaller(ctx, permissions...) },
		func() problem.List { return b.checkQuota(ctx, p) },
	}
	if account := google.SettingsOf(p.Target.Options).ServiceAccount; account != "" {
		checks = append(checks,
			func() problem.List { return b.Project.CheckActAs(ctx, account) },
			func() problem.List {
				a := google.Account{Email: account, Who: "the job's account", Inherits: google.SettingsOf(p.Target.Options).InheritedRoles, BucketRoles: b.Store.RolesOf}
				return b.Project.CheckAccount(ctx, a, gcs.ObjectPermissions...)
			})
	}
	return request, slices.Concat(secrets, problems, google.Together(checks...))
}

// checkQuota compares the job with the limits. Quota that is only in use makes a job wait.
func (b *Backend) checkQuota(ctx context.Context, p *plan.Plan) (problems problem.List) {
	prefix := "aiplatform.googleapis.com/custom_model_training_"
	if p.Roles[0].Resources.Spot {
		prefix += "preemptible_"
	}
	needed := map[string]int64{}
	pools, _ := layOut(p)
	for _, pool := range pools {
		if t, n := pool.machine, int64(len(pool.machines)); t.GPUs > 0 {
			needed[prefix+"nvidia_"+t.GPU.Quota+"_gpus"] += n * int64(t.GPUs)
		} else if series, _, _ := strings.Cut(t.Name, "-"); series != "n1" && series != "e2" {
			needed[prefix+series+"_cpus"] += n * int64(t.CPUs)
		} else {
			needed[prefix+"cpus"] += n * int64(t.CPUs)
		}
	}
	limits := map[string]int64{}
	err := google.Open(b.Project.Client, serviceusage.NewService).Services.ConsumerQuotaMetrics.
		List("projects/"+b.Project.ID+"/services/aiplatform.googleapis.com").View("FULL").PageSize(500). // the basic view hides a region's default limit
		Pages(ctx, func(page *serviceusage.ListConsumerQuotaMetricsResponse) error {
			for _, metric := range page.Metrics {
				if limit, ok := limitIn(metric, b.Region); ok {
					limits[metric.Metric] = limit
				}
			}
			return nil
		})
	for _, metric := range slices.Sorted(maps.Keys(needed)) {
		if limit, known := limits[metric]; known && limit >= 0 && limit < needed[metric] {
			problems.Add(problem.Errorf(problem.CloudQuota, "the job needs %d of the quota %s in %s, and the project's limit is %d", needed[metric], metric, b.Region, limit).
				WithFix("%s", google.RaiseQuota(b.Project.ID)))
		}
	}
	return append(problems, google.Unchecked(err, b.Project.ID, "the quota")...)
}

// limitIn returns a region's own limit, or else the one for every region. -1 is no limit.
func limitIn(metric *serviceusage.ConsumerQuotaMetric, region string) (int64, bool) {
	var own, general *serviceusage.QuotaBucket
	for _, limit := range metric.ConsumerQuotaLimits {
		for _, bucket := range limit.QuotaBuckets {
			if bucket.Dimensions["region"] == region {
				own = bucket
			} else if len(bucket.Dimensions) == 0 {
				general = bucket
			}
		}
	}
	if bucket := cmp.Or(own, general); bucket != nil {
		return bucket.EffectiveLimit, true
	}
	return 0, false
}
