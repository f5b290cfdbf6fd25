package google

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/test/testenv"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

const endpoint = "http://127.0.0.1:9/base"

var withToken = map[string]string{"CLOUDSDK_AUTH_ACCESS_TOKEN": "hidden-token"}

func answer(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestWhatIsRepeated(t *testing.T) {
	noRoute := &net.OpError{Op: "dial", Err: errors.New("no route")}
	for _, c := range []struct {
		name                string
		code                int
		body                string
		err                 error
		tries, unrepeatable int
	}{
		{name: "a wrong request", code: 400, tries: 1, unrepeatable: 1},
		{name: "a denial", code: 403, tries: 1, unrepeatable: 1},
		{name: "a rate limit", code: 403, body: "userRateLimitExceeded", tries: 10, unrepeatable: 10},
		{name: "too many requests", code: 429, tries: 10, unrepeatable: 10},
		{name: "too many machines", code: 429, body: "exceed quota limits", tries: 1, unrepeatable: 1},
		{name: "not implemented", code: 501, tries: 1, unrepeatable: 1},
		{name: "a server's fault", code: 503, tries: 10, unrepeatable: 1},
		{name: "a lost reply", err: io.ErrUnexpectedEOF, tries: 4, unrepeatable: 1},
		{name: "no network", err: noRoute, tries: 4, unrepeatable: 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			countTries := func(ctx context.Context) int {
				tries := 0
				client := ConnectThrough(transport(func(r *http.Request) (*http.Response, error) {
					tries++
					if body, _ := io.ReadAll(r.Body); string(body) != "{}" {
						t.Errorf("%s: try %d has the body %q", c.name, tries, body)
					}
					if c.err != nil {
						return nil, c.err
					}
					return answer(c.code, c.body), nil
				}), endpoint, withToken)
				if err := client.API.CancelBuild(ctx, "one"); Code(err) != c.code {
					t.Errorf("%s gives %v", c.name, err)
				}
				return tries
			}

			tries := countTries(t.Context())
			unrepeatable := countTries(Unrepeatable(t.Context()))
			if tries != c.tries || unrepeatable != c.unrepeatable {
				t.Errorf("%s is tried %d times, and %d if unrepeatable", c.name, tries, unrepeatable)
			}
		})
	}
}

func TestPausesHaveJitterAndHeedRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeFailure := func(retryAfter string) time.Duration {
			client := ConnectThrough(transport(func(*http.Request) (*http.Response, error) {
				response := answer(http.StatusServiceUnavailable, "")
				response.Header.Set("Retry-After", retryAfter)
				return response, nil
			}), endpoint, withToken)
			began := time.Now()
			_ = client.API.ProbeSecrets(t.Context(), "lab") // Only its time matters.
			return time.Since(began)
		}

		first := timeFailure("")
		if second := timeFailure(""); first == second || first < 50*time.Second || first > 80*time.Second {
			t.Errorf("two failures took %s and %s", first, second)
		}
		if took := timeFailure("3600"); took != 9*time.Minute {
			t.Errorf("nine pauses of the longest took %s", took)
		}
	})
}

func TestLingeringOutlastsACancelByThreeSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		lingering, stop := Lingering(ctx)
		defer stop()
		began := time.Now()
		cancel()
		<-lingering.Done()
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("it lasted %s", took)
		}
	})
}

func TestEndpointTakesOnlyGooglesOwnHosts(t *testing.T) {
	client := Connect(endpoint, withToken)
	for address, want := range map[string]string{
		"https://storage.googleapis.com/o/a%2Fb?alt=media": endpoint + "/o/a%2Fb?alt=media",
		"https://us-docker.pkg.dev/v2/":                    endpoint + "/v2/",
		"https://registry.example/v2/":                     "https://registry.example/v2/",
	} {
		parsed, err := url.Parse(address)
		testenv.Must(t, err)
		if got := client.URL(parsed).String(); got != want {
			t.Errorf("%s goes to %s", address, got)
		}
		if _, _, ok := client.Login(parsed.Host); ok != (want != address) {
			t.Errorf("whether %s gets the token is %v", parsed.Host, ok)
		}
	}
}

// tokenServer gives out a token, both as Google's own server does and as a machine's metadata server does.
func tokenServer(t *testing.T, status int) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		if status == http.StatusOK {
			fmt.Fprint(w, `{"access_token": "hidden-token", "token_type": "Bearer", "expires_in": 3600}`)
		} else {
			fmt.Fprint(w, `{"error": "invalid_grant"}`)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func usersFile(server *httptest.Server) string {
	return `{"type": "authorized_user", "client_id": "id", "client_secret": "hidden-secret",
		"refresh_token": "hidden-refresh", "quota_project_id": "thesis", "token_uri": "` + server.URL + `/token"}`
}

func withFile(t *testing.T, content string) map[string]string {
	dir := testenv.Dir(t, map[string]string{"key.json": content})
	return map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": filepath.Join(dir, "key.json")}
}

// setHome gives the user a home with these files, and no other credentials.
func setHome(t *testing.T, files map[string]string) {
	home := testenv.Dir(t, files)
	t.Setenv("HOME", home)
	t.Setenv("APPDATA", filepath.Join(home, ".config"))
	t.Setenv("CLOUDSDK_CONFIG", filepath.Join(home, ".config", "gcloud"))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
}

func startTrace(t *testing.T) *strings.Builder {
	log := new(strings.Builder)
	trace.Enable(log)
	t.Cleanup(trace.Disable)
	return log
}

func checkTrace(t *testing.T, log *strings.Builder, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if strings.Count(log.String(), want) != 1 {
			t.Errorf("the trace does not have %q once:\n%s", want, log)
		}
	}
	if strings.Contains(log.String(), "hidden") {
		t.Errorf("the trace has a secret:\n%s", log)
	}
}

func TestEachWayToLogIn(t *testing.T) {
	server := tokenServer(t, http.StatusOK)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	fetched := "call=POST url=" + server.URL + "/token attempt=1 status=200"
	overridden := withFile(t, usersFile(server))
	overridden["GOOGLE_CLOUD_QUOTA_PROJECT"] = "lab"
	gcloudsFile := map[string]string{".config/gcloud/application_default_credentials.json": usersFile(server)}

	for name, c := range map[string]struct {
		env, home           map[string]string
		quotaProject, trace string
	}{
		"a token":                {env: withToken, trace: "from=CLOUDSDK_AUTH_ACCESS_TOKEN"},
		"a file":                 {env: withFile(t, usersFile(server)), quotaProject: "thesis", trace: fetched},
		"another quota project":  {env: overridden, quotaProject: "lab", trace: "type=authorized_user quota_project=lab"},
		"gcloud's file":          {home: gcloudsFile, quotaProject: "thesis", trace: fetched},
		"the machine's own only": {trace: `call="get token" from="metadata server"`},
	} {
		t.Run(name, func(t *testing.T) {
			setHome(t, c.home)
			log := startTrace(t)
			client := ConnectThrough(transport(func(r *http.Request) (*http.Response, error) {
				if r.Header.Get("Authorization") != "Bearer hidden-token" || r.Header.Get("X-Goog-User-Project") != c.quotaProject {
					t.Errorf("the call has the headers %v", r.Header)
				}
				return answer(http.StatusOK, "{}"), nil
			}), endpoint, c.env)

			for range 2 {
				testenv.Must(t, client.API.ProbeSecrets(t.Context(), "lab"))
			}
			checkTrace(t, log, c.trace)
		})
	}
}

func TestCredentialsThatDoNotWork(t *testing.T) {
	log := startTrace(t)
	missing := map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": filepath.Join(t.TempDir(), "none")}
	keyForPath := map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": `{"private_key": "hidden"}`}
	for name, c := range map[string]struct {
		env map[string]string
		id  string
	}{
		"no file":          {missing, problem.NoCredentials},
		"a key for a path": {keyForPath, problem.NoCredentials},
		"not JSON":         {withFile(t, "hidden"), problem.NoCredentials},
		"revoked":          {withFile(t, usersFile(tokenServer(t, http.StatusBadRequest))), problem.NoCredentials},
		"a server's fault": {withFile(t, usersFile(tokenServer(t, http.StatusBadGateway))), problem.CloudUnavailable},
	} {
		_, err := Connect(endpoint, c.env).Token()
		if !problem.Has(err, c.id) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gives %+v, want %s", name, problem.From(err), c.id)
		}
	}
	checkTrace(t, log, "status=400 reason=invalid_grant")
}

func TestTraceHasEachTryAndNoContent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := startTrace(t)
		//nolint:bodyclose // The client closes them.
		answers := []*http.Response{
			answer(503, `{"error": {"message": "hidden", "status": "UNAVAILABLE"}}`),
			answer(403, `{"error": {"message": "hidden", "details": [{"reason": "SERVICE_DISABLED"}]}}`),
		}
		client := ConnectThrough(transport(func(*http.Request) (*http.Response, error) {
			next := answers[0]
			answers = answers[1:]
			return next, nil
		}), endpoint, withToken)

		err := client.API.AddSecretValue(t.Context(), "one", &api.SecretValue{Payload: api.SecretPayload{Data: []byte("hidden")}})
		if !problem.Has(Explain(err, "lab", "work"), problem.CloudAPIDisabled) {
			t.Errorf("once traced, the refusal is %v", err)
		}
		const call = "msg=cloud call=POST url=" + endpoint + "/v1/one:addVersion "
		checkTrace(t, log,
			call+"attempt=1 status=503 reason=UNAVAILABLE took=",
			call+"attempt=2 status=403 reason=SERVICE_DISABLED took=")
	})
}

func TestTraceShowsNoAddressThatGivesAccess(t *testing.T) {
	for address, want := range map[string]string{
		"https://h/o?uploadType=resumable&upload_id=hidden":  "https://h/o?uploadType=resumable",
		"https://user:hidden@h/blob?X-Amz-Signature=hidden":  "https://h/blob",
		"https://h/v2/lab/blobs/uploads/hidden?_state=token": "https://h/v2/lab/blobs/uploads/...",
		"https://h/o/runs%2Fuploads%2Fa?alt=media":           "https://h/o/runs%2Fuploads%2Fa?alt=media",
	} {
		parsed, err := url.Parse(address)
		testenv.Must(t, err)
		if got := showURL(parsed); got != want {
			t.Errorf("%s is shown as %s", address, got)
		}
	}
}
