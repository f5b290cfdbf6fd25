package google

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
)

func TestRefusalIsExplainedWithItsFix(t *testing.T) {
	const rateLimit = `{"errors": [{"reason": "rateLimitExceeded"}]}`
	const disabled = `{"reason": "SERVICE_DISABLED", "service": "tpu.googleapis.com", "consumer": "projects/%s"}`
	for _, c := range []struct {
		code                   int
		message, body, id, fix string
	}{
		{400, "Invalid value", "", problem.CloudRequestInvalid, "`sortie check` prints"},
		{401, "", "", problem.NoCredentials, "gcloud auth application-default login"},
		{403, "", fmt.Sprintf(disabled, "lab"), problem.CloudAPIDisabled, "gcloud services enable tpu.googleapis.com --project lab"},
		{403, "", fmt.Sprintf(disabled, "old"), problem.CloudAPIDisabled, "--project old; or, if old is not the project lab"},
		{403, "It requires a quota project", "SERVICE_DISABLED", problem.CloudAPIDisabled, "set-quota-project lab"},
		{403, "", "USER_PROJECT_DENIED", problem.CloudAPIDisabled, "roles/serviceusage.serviceUsageConsumer"},
		{403, "", "BILLING_DISABLED", problem.CloudAPIDisabled, "gcloud billing projects link lab"},
		{403, "No", "", problem.CloudPermissionDenied, "check the project's name"},
		{403, "'tpu.nodes.get' denied on tpu.googleapis.com", "", problem.CloudPermissionDenied, Caller + " --role roles/tpu.admin"},
		{
			403, "a@b.iam.gserviceaccount.com does not have storage.objects.get access", "",
			problem.BucketAccessDenied, "serviceAccount:a@b.iam.gserviceaccount.com --role roles/storage.objectAdmin",
		},
		{408, "", "", problem.CloudUnavailable, "try again in a while"},
		{429, "", "", problem.CloudUnavailable, "try again in a while"},
		{429, "Quota exceeded for quota metric 'Queries'", rateLimit, problem.CloudUnavailable, "try again in a while"},
		{429, "The following quota metrics exceed quota limits: cpus", rateLimit, problem.CloudQuota, "quotas?project=lab"},
		{503, "", "", problem.CloudUnavailable, "try again in a while"},
		{503, "The zone does not have enough resources", "", problem.CloudCapacity, "try later"},
	} {
		err := Explain(&api.Error{Code: c.code, Message: c.message, Body: c.body}, "lab", "work")
		p := problem.First(err)
		if p.ID != c.id || !strings.Contains(p.Fix, c.fix) || !strings.HasPrefix(p.Message, "cannot work: ") {
			t.Errorf("%d %q %q gives %s, %q, %q", c.code, c.message, c.body, p.ID, p.Message, p.Fix)
		}
		if again := Explain(err, "lab", "do more"); Code(again) != c.code || again.Error() != err.Error() {
			t.Errorf("explained twice, %q has the code %d", again, Code(again))
		}
	}
}

func TestCallMayHaveHappenedUnlessItWasRefusedOrNeverSent(t *testing.T) {
	for _, c := range []struct {
		err  error
		want bool
	}{
		{nil, false},
		{&api.Error{Code: 400}, false},
		{&api.Error{Code: 503}, true},
		{io.ErrUnexpectedEOF, true},
		{&net.OpError{Op: "dial", Err: io.EOF}, false},
		{noCredentials(io.EOF), false},
	} {
		if got := MayHaveHappened(c.err); got != c.want {
			t.Errorf("%v gives %v", c.err, got)
		}
	}
}

func TestOnlyAFailureThatWillLastStopsASubmit(t *testing.T) {
	for code, want := range map[int]string{
		400: "error cloud-request-invalid",
		401: "error no-credentials",
		403: "",
		503: "warning not-checked",
	} {
		got := ""
		for _, p := range Required(&api.Error{Code: code}, "lab", "an API") {
			got += fmt.Sprint(p.Severity, " ", p.ID)
		}
		if got != want {
			t.Errorf("status %d gives %q, want %q", code, got, want)
		}
	}
}
