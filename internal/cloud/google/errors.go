package google

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// Code returns the HTTP status of a call that Google refused, or 0.
func Code(err error) int {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// IsMissing reports whether Google said that there is no such thing.
func IsMissing(err error) bool { return Code(err) == http.StatusNotFound }

// IsTaken reports whether Google said that such a thing exists already.
func IsTaken(err error) bool { return Code(err) == http.StatusConflict }

// MayHaveHappened reports whether a call that failed may yet have done its work.
func MayHaveHappened(err error) bool {
	if err == nil || neverSent(err) || problem.Has(err, problem.NoCredentials) {
		return false
	}
	code := Code(err)
	return code == 0 || isServersFault(code)
}

// An explained error is a problem that still answers to Code.
type explained struct {
	problem.Problem
	cause error
}

func (e explained) Unwrap() error { return e.cause }

func (e explained) As(target any) bool {
	p, ok := target.(*problem.Problem)
	if ok {
		*p = e.Problem
	}
	return ok
}

var (
	disabledService  = text.Pattern(`(?:"service": ?"|/apis/api/)([\w.-]+\.googleapis\.com)`)
	deniedPermission = text.Pattern(`\b(?:aiplatform|artifactregistry|cloudbuild|compute|iam|logging|resourcemanager|` +
		`secretmanager|serviceusage|storage|tpu)\.[a-zA-Z]+\.[a-zA-Z]+\b`)
	consumerProject = text.Pattern(`(?:"consumer": ?"projects/|has not been used in project )([\w.:-]*\w)`)
	deniedAccount   = text.Pattern(`([\w.-]+@[\w.-]+\.gserviceaccount\.com) does not have`)
	noQuota         = text.Pattern(`(?i)quota.*exceed|exceed.*quota|QUOTA_EXCEEDED|(no|insufficient) quota|quota.* exhausted`)
	noCapacity      = text.Pattern(`(?i)RESOURCE_POOL_EXHAUSTED|stockout|capacity|enough resources|resources are insufficient`)
)

// Explain turns the error of a call into a problem with its fix. doing says what the call was for.
func Explain(err error, project, doing string) error {
	_, isExplained := errors.AsType[explained](err)
	if err == nil || isExplained || errors.Is(err, context.Canceled) {
		return err
	}
	if p, ok := errors.AsType[problem.Problem](err); ok {
		return p
	}

	if refusal, ok := errors.AsType[*api.Error](err); ok {
		said := cmp.Or(refusal.Message, refusal.Body, http.StatusText(refusal.Code))
		said = fmt.Sprintf("%.500s", text.Printable(strings.TrimSpace(said)))
		id, fix := classify(refusal, said, cmp.Or(project, "PROJECT"))
		return explained{problem.Errorf(id, "cannot %s: %s", doing, said).WithFix("%s", fix), err}
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		p := problem.Errorf(problem.CloudUnavailable, "cannot reach Google Cloud, to %s: %w", doing, failed.Err)
		return explained{p.WithFix(checkNetwork), err}
	}
	return err
}

// CorrectRequest is the fix for a request that Google finds wrong.
const CorrectRequest = "correct that setting; `sortie check` prints the exact request"

// classify returns the id of the problem that a refusal is, and its fix. said is the part that the user is shown.
func classify(refusal *api.Error, said, project string) (id, fix string) {
	const tryLater = "try again in a while"
	all := refusal.Body + said
	mentions := func(reason string) bool { return strings.Contains(all, reason) }

	switch {
	case refusal.Code == http.StatusUnauthorized:
		return problem.NoCredentials, logIn
	case mentions("SERVICE_DISABLED") || mentions("accessNotConfigured"):
		return problem.CloudAPIDisabled, enable(all, project)
	case mentions("USER_PROJECT_DENIED"):
		consumer := firstGroup(consumerProject(), all, project)
		grant := Grant(consumer, Caller, roleFor("serviceusage.services.use"))
		return problem.CloudAPIDisabled, grant + orChargeTo(project, consumer)
	case mentions("BILLING_DISABLED") || mentions("accountDisabled"):
		return problem.CloudAPIDisabled, "gcloud billing projects link " + project + " --billing-account ACCOUNT"
	case refusal.Code >= http.StatusInternalServerError:
		if shortage, ok := Shortage(said, project); ok {
			return shortage.ID, shortage.Fix
		}
		return problem.CloudUnavailable, tryLater
	case refusal.Code == http.StatusRequestTimeout, isRateLimit(all) && !isOverQuota(all):
		return problem.CloudUnavailable, tryLater
	}

	if shortage, ok := Shortage(all, project); ok {
		return shortage.ID, shortage.Fix
	}
	switch refusal.Code {
	case http.StatusTooManyRequests:
		return problem.CloudUnavailable, tryLater
	case http.StatusForbidden:
		return classifyDenial(said, project)
	}
	return problem.CloudRequestInvalid, CorrectRequest
}

// classifyDenial is classify for a missing permission. The fix grants it to whoever lacks it.
func classifyDenial(said, project string) (id, fix string) {
	member := Caller
	if account := firstGroup(deniedAccount(), said, ""); account != "" {
		member = Member(account)
	}

	id = problem.CloudPermissionDenied
	fix = "check the project's name, and that your account is a member of it"
	for _, permission := range deniedPermission().FindAllString(said, -1) {
		if !strings.HasSuffix(permission, ".com") { // A host's name looks much like a permission's.
			fix = Grant(project, member, roleFor(permission))
		}
		if isOfStorage(permission) {
			id = problem.BucketAccessDenied
		}
	}
	return id, fix
}

// enable returns the fix for an API that is off. It must be on in the project that Google counts the call
// against, the consumer. For some APIs that is the credentials' quota project, and not the target's.
func enable(said, project string) string {
	if strings.Contains(said, "requires a quota project") {
		return setQuotaProject + project
	}
	consumer := firstGroup(consumerProject(), said, project)
	service := firstGroup(disabledService(), said, "SERVICE")
	return fmt.Sprintf("gcloud services enable %s --project %s", service, consumer) + orChargeTo(project, consumer)
}

const setQuotaProject = "gcloud auth application-default set-quota-project "

// orChargeTo offers the target's project in place of another consumer. Google may name either by its number.
func orChargeTo(project, consumer string) string {
	if consumer == project {
		return ""
	}
	return fmt.Sprintf("; or, if %s is not the project %s, run `%s%s`", consumer, project, setQuotaProject, project)
}

// isRateLimit matches both rateLimitExceeded and userRateLimitExceeded.
func isRateLimit(said string) bool { return strings.Contains(said, "ateLimitExceeded") }

// isOverQuota tells a quota of machines from a limit on the rate of calls, which passes by itself.
func isOverQuota(said string) bool {
	return strings.Contains(said, "exceed quota limits") || strings.Contains(said, "has been exceeded. Limit")
}

func firstGroup(pattern *regexp.Regexp, s, otherwise string) string {
	if m := pattern.FindStringSubmatch(s); m != nil {
		return m[1]
	}
	return otherwise
}

// Shortage tells, from Google's words, whether machines were refused for want of quota or of capacity.
func Shortage(said, project string) (problem.Problem, bool) {
	switch {
	case noQuota().MatchString(said):
		p := problem.Errorf(problem.CloudQuota, "the project's quota is too small: %s", said)
		return p.WithFix("%s", RaiseQuota(project)), true
	case noCapacity().MatchString(said):
		p := problem.Errorf(problem.CloudCapacity, "Google has no capacity: %s", said)
		return p.WithFix("Google has no capacity for it now: try later, or in another zone or region"), true
	}
	return problem.Problem{}, false
}

// RaiseQuota is the fix for too little quota.
func RaiseQuota(project string) string {
	return "ask for less, or for more quota at https://console.cloud.google.com/iam-admin/quotas?project=" + project
}

// Unchecked returns what to report of a check whose own call failed: only a warning.
func Unchecked(err error, project, what string) problem.List {
	if err == nil {
		return nil
	}
	p := problem.First(Explain(err, project, "ask"))
	warning := problem.Warnf(problem.NotChecked, "could not check %s (%s)", what, p.Message)
	return problem.List{warning.WithFix("%s", p.Fix)}
}

// Required returns what to report of a trial call to an API that the run needs.
// A missing permission is left to the check that names them all.
func Required(err error, project, service string) problem.List {
	err = Explain(err, project, "call "+service)
	switch {
	case problem.Has(err, problem.CloudAPIDisabled), problem.Has(err, problem.NoCredentials):
		return problem.From(err)
	case Code(err) == http.StatusBadRequest, IsMissing(err): // There is no such project, zone or region.
		return problem.From(err)
	case problem.Has(err, problem.CloudPermissionDenied):
		return nil
	}
	return Unchecked(err, project, "whether "+service+" is enabled")
}
