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

	"google.golang.org/api/googleapi"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// Code returns the HTTP status of a call that Google refused, or 0.
func Code(err error) int {
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok {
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
	code := Code(err)
	return err != nil && !neverSent(err) && !problem.Has(err, problem.NoCredentials) && (code == 0 || code == http.StatusRequestTimeout || code >= 500)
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
	deniedPermission = text.Pattern(`\b(?:aiplatform|artifactregistry|cloudbuild|compute|iam|logging|resourcemanager|secretmanager|serviceusage|storage|tpu)\.[a-zA-Z]+\.[a-zA-Z]+\b`)
	consumerProject  = text.Pattern(`(?:"consumer": ?"projects/|has not been used in project )([\w.:-]*\w)`)
	deniedAccount    = text.Pattern(`([\w.-]+@[\w.-]+\.gserviceaccount\.com) does not have`)
	noQuota          = text.Pattern(`(?i)quota.*exceed|exceed.*quota|QUOTA_EXCEEDED|(no|insufficient) quota|quota.* exhausted`)
	noCapacity       = text.Pattern(`(?i)RESOURCE_POOL_EXHAUSTED|stockout|capacity|enough resources|resources are insufficient`)
)

// Explain turns the error of a call into a problem with its fix. doing says what the call was for.
func Explain(err error, project, doing string) error {
	if _, done := errors.AsType[explained](err); err == nil || done || errors.Is(err, context.Canceled) {
		return err
	}
	if p, ok := errors.AsType[problem.Problem](err); ok {
		return p
	}
	refusal, ok := errors.AsType[*googleapi.Error](err)
	if failed, isURL := errors.AsType[*url.Error](err); !ok && isURL {
		return explained{problem.Errorf(problem.CloudUnavailable, "cannot reach Google Cloud, to %s: %v", doing, failed.Err).WithFix("check your network, and try again"), err}
	} else if !ok {
		return err
	}
	said := fmt.Sprintf("%.500s", text.Printable(strings.TrimSpace(cmp.Or(refusal.Message, refusal.Body, http.StatusText(refusal.Code)))))
	p := problem.Errorf(problem.CloudRequestInvalid, "cannot %s: %s", doing, said).WithFix("correct that setting; `sortie check` prints the exact request")
	project = cmp.Or(project, "PROJECT")
	switch all := refusal.Body + said; {
	case refusal.Code == http.StatusUnauthorized:
		p.ID, p.Fix = problem.NoCredentials, logIn
	case strings.Contains(all, "SERVICE_DISABLED") || strings.Contains(all, "accessNotConfigured"):
		p.ID, p.Fix = problem.CloudAPIDisabled, enable(all, project)
	case strings.Contains(all, "USER_PROJECT_DENIED"):
		consumer := firstGroup(consumerProject(), all, project)
		p.ID, p.Fix = problem.CloudAPIDisabled, Grant(consumer, Caller, roleFor("serviceusage.services.use"))+orChargeTo(project, consumer)
	case strings.Contains(all, "BILLING_DISABLED") || strings.Contains(all, "accountDisabled"):
		p.ID, p.Fix = problem.CloudAPIDisabled, "gcloud billing projects link "+project+" --billing-account ACCOUNT"
	case refusal.Code >= 500 || refusal.Code == http.StatusRequestTimeout || strings.Contains(all, "ateLimitExceeded") && !isOverQuota(all):
		p.ID, p.Fix = problem.CloudUnavailable, "try again in a while"
		if shortage, ok := Shortage(said, project); ok && refusal.Code >= 500 {
			p.ID, p.Fix = shortage.ID, shortage.Fix
		}
	case noQuota().MatchString(all) || noCapacity().MatchString(all):
		shortage, _ := Shortage(all, project)
		p.ID, p.Fix = shortage.ID, shortage.Fix
	case refusal.Code == http.StatusTooManyRequests:
		p.ID, p.Fix = problem.CloudUnavailable, "try again in a while"
	case refusal.Code == http.StatusForbidden:
		p.ID, p.Fix = problem.CloudPermissionDenied, "check the project's name, and that your account is a member of it"
		member := Caller
		if account := firstGroup(deniedAccount(), said, ""); account != "" {
			member = Member(account)
		}
		for _, permission := range deniedPermission().FindAllString(said, -1) {
			if !strings.HasSuffix(permission, ".com") {
				p.Fix = Grant(project, member, roleFor(permission))
			}
			if strings.HasPrefix(permission, "storage.") {
				p.ID = problem.BucketAccessDenied
			}
		}
	}
	return explained{p, err}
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
		return problem.Errorf(problem.CloudQuota, "the project's quota is too small: %s", said).WithFix("%s", RaiseQuota(project)), true
	case noCapacity().MatchString(said):
		return problem.Errorf(problem.CloudCapacity, "Google has no capacity: %s", said).WithFix("Google has no capacity for it now: try later, or in another zone or region"), true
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
	p := problem.From(Explain(err, project, "ask"))[0]
	return problem.List{problem.Warnf(problem.NotChecked, "could not check %s (%s)", what, p.Message).WithFix("%s", p.Fix)}
}

// Required returns what to report of a trial call to an API that the run needs.
// A missing permission is left to the check that names them all.
func Required(err error, project, api string) problem.List {
	switch err = Explain(err, project, "call "+api); {
	case problem.Has(err, problem.CloudAPIDisabled) || problem.Has(err, problem.NoCredentials) || Code(err) == http.StatusBadRequest || IsMissing(err):
		return problem.From(err)
	case problem.Has(err, problem.CloudPermissionDenied):
		return nil
	}
	return Unchecked(err, project, "whether "+api+" is enabled")
}
