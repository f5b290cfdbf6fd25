package google

import (
	"testing"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
)

func TestQuotaOfMachinesIsNoRateLimit(t *testing.T) {
	for said, want := range map[string]string{
		"The following quota metrics exceed quota limits: custom_model_training_cpus": problem.CloudQuota,
		"Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'":    problem.CloudUnavailable,
	} {
		err := Explain(&api.Error{Code: 429, Message: said, Body: `{"errors": [{"reason": "rateLimitExceeded"}]}`}, "lab", "create the job")
		if !problem.Has(err, want) {
			t.Errorf("%q gives %+v, want %s", said, problem.From(err), want)
		}
	}
}
