package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/test/fakegoogle/discovery"
	"github.com/sortie/sortie/test/testenv"
)

// An example calls one of Client's methods. args are its texts, in order; all else is filled in.
type example struct {
	method string
	id     string
	args   []string
}

const (
	location = "projects/lab/locations/here"
	account  = "projects/lab/serviceAccounts/job@lab.iam.gserviceaccount.com"
	secret   = "projects/lab/secrets/one"

	slicesID = "tpu.projects.locations.queuedResources."
	jobsID   = "aiplatform.projects.locations.customJobs."
	buildsID = "cloudbuild.projects.locations.builds."
	reposID  = "artifactregistry.projects.locations.repositories."
	vaultID  = "secretmanager.projects.secrets."
)

var examples = []example{
	{"CreateInstance", "compute.instances.insert", nil},
	{"GetInstance", "compute.instances.get", nil},
	{"DeleteInstance", "compute.instances.delete", nil},
	{"ListInstances", "compute.instances.list", nil},
	{"ProbeInstances", "compute.instances.list", nil},
	{"GetZoneOperation", "compute.zoneOperations.get", nil},
	{"ProbeMachineType", "compute.machineTypes.get", nil},
	{"ProbeGPUType", "compute.acceleratorTypes.get", nil},
	{"ProbeImage", "compute.images.get", nil},
	{"ProbeImageFamily", "compute.images.getFromFamily", nil},
	{"GetComputeProject", "compute.projects.get", nil},
	{"GetRegion", "compute.regions.get", nil},
	{"GetNetwork", "compute.networks.get", nil},
	{"GetSubnetwork", "compute.subnetworks.get", nil},
	{"ListRouters", "compute.routers.list", nil},

	{"CreateQueuedResource", slicesID + "create", []string{location}},
	{"GetQueuedResource", slicesID + "get", []string{location + "/queuedResources/one"}},
	{"DeleteQueuedResource", slicesID + "delete", []string{location + "/queuedResources/one"}},
	{"ListQueuedResources", slicesID + "list", []string{location}},
	{"ProbeQueuedResources", slicesID + "list", []string{location}},
	{"GetTPUOperation", "tpu.projects.locations.operations.get", []string{location + "/operations/one"}},
	{"ListTPUTypes", "tpu.projects.locations.acceleratorTypes.list", []string{location}},
	{"ListTPURuntimes", "tpu.projects.locations.runtimeVersions.list", []string{location}},

	{"CreateJob", jobsID + "create", []string{"here", location}},
	{"GetJob", jobsID + "get", []string{"here", location + "/customJobs/1"}},
	{"CancelJob", jobsID + "cancel", []string{"here", location + "/customJobs/1"}},
	{"ListJobs", jobsID + "list", []string{"here", location}},
	{"ProbeJobs", jobsID + "list", []string{"here", location}},
	{"ListLogEntries", "logging.entries.list", nil},
	{"ListQuotaMetrics", "serviceusage.services.consumerQuotaMetrics.list", nil},

	{"GetBuildAccount", "cloudbuild.projects.locations.getDefaultServiceAccount", []string{location}},
	{"CreateBuild", buildsID + "create", []string{location}},
	{"ListNewestBuilds", buildsID + "list", []string{location}},
	{"ProbeBuilds", buildsID + "list", []string{location}},
	{"CancelBuild", buildsID + "cancel", []string{location + "/builds/one"}},

	{"ProbeRepository", reposID + "get", []string{location + "/repositories/one"}},
	{"CreateRepository", reposID + "create", []string{location}},
	{"ListDockerImages", reposID + "dockerImages.list", []string{location + "/repositories/one"}},
	{"DeleteImageVersion", reposID + "packages.versions.delete", []string{location + "/repositories/a/packages/b/versions/sha256:c"}},

	{"GetProject", "cloudresourcemanager.projects.get", []string{"example.com:lab"}},
	{"GetProjectPolicy", "cloudresourcemanager.projects.getIamPolicy", []string{"lab"}},
	{"TestProjectPermissions", "cloudresourcemanager.projects.testIamPermissions", []string{"lab"}},
	{"GetAccountPolicy", "iam.projects.serviceAccounts.getIamPolicy", []string{account}},
	{"TestAccountPermissions", "iam.projects.serviceAccounts.testIamPermissions", []string{account}},
	{"GetRole", "iam.roles.get", []string{"roles/owner"}},
	{"GetRole", "iam.projects.roles.get", []string{"projects/lab/roles/own"}},
	{"GetRole", "iam.organizations.roles.get", []string{"organizations/1/roles/own"}},

	{"ProbeSecrets", vaultID + "list", nil},
	{"CreateSecret", vaultID + "create", nil},
	{"AddSecretValue", vaultID + "addVersion", []string{secret}},
	{"GetSecretValue", vaultID + "versions.access", []string{secret}},
	{"SetSecretPolicy", vaultID + "setIamPolicy", []string{secret}},
	{"DeleteSecret", vaultID + "delete", []string{secret}},

	{"GetBucket", "storage.buckets.get", nil},
	{"CreateBucket", "storage.buckets.insert", nil},
	{"ListBuckets", "storage.buckets.list", nil},
	{"GetBucketPolicy", "storage.buckets.getIamPolicy", nil},
	{"TestBucketPermissions", "storage.buckets.testIamPermissions", nil},
	{"GetObject", "storage.objects.get", []string{"bucket", "a/b?c#d"}},
	{"Download", "storage.objects.get", []string{"bucket", "a/b"}},
	{"DeleteObject", "storage.objects.delete", []string{"bucket", "a/b"}},
	{"ListObjects", "storage.objects.list", nil},
	{"ComposeObject", "storage.objects.compose", []string{"bucket", "a/b"}},
	{"RewriteObject", "storage.objects.rewrite", []string{"one", "a/b", "two", "c/d"}},
	{"PutObject", "storage.objects.insert", nil},
	{"CreateObject", "storage.objects.insert", nil},
}

func TestEveryCallHasAnExample(t *testing.T) {
	for method := range reflect.TypeFor[Client]().Methods() {
		if !slices.ContainsFunc(examples, func(e example) bool { return e.method == method.Name }) {
			t.Errorf("%s is not held to Google's documents", method.Name)
		}
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answering(t *testing.T, answer func(*http.Request) any) Client {
	return Client{HTTP: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		testenv.Must(t, json.NewEncoder(recorder).Encode(answer(r)))
		return recorder.Result(), nil
	})}}
}

// Each call is made with every field set, and is answered with every field that the document has.
// A field that Google does not know by that name and type is then either refused, or comes back empty.
func TestCallsFollowTheDiscoveryDocuments(t *testing.T) {
	documented := discovery.Methods(t)
	for _, e := range examples {
		t.Run(e.method, func(t *testing.T) {
			m := documented[e.id]
			calls := 0
			client := answering(t, func(r *http.Request) any {
				calls++
				checkRequest(t, m, r)
				if m.Response == nil {
					return nil
				}
				answer := sample(m, m.Response, nil).(map[string]any)
				if calls > 1 && r.URL.Query().Has("pageToken") {
					delete(answer, "nextPageToken")
				}
				return answer
			})

			method := reflect.ValueOf(client).MethodByName(e.method)
			results := method.Call(arguments(t, method.Type(), e.args))
			if err := results[len(results)-1]; !err.IsNil() || calls == 0 {
				t.Fatalf("it makes %d calls, and gives %v", calls, err)
			}
			if len(results) == 2 && results[0].Type() != reflect.TypeFor[*http.Response]() {
				checkFilled(t, "answer", results[0])
			}
			if len(results) == 2 && results[0].Kind() == reflect.Slice && results[0].Len() != 2 {
				t.Errorf("two pages give %d items", results[0].Len())
			}
		})
	}
}

func arguments(t *testing.T, method reflect.Type, texts []string) []reflect.Value {
	args := []reflect.Value{reflect.ValueOf(t.Context())}
	for i := 1; i < method.NumIn(); i++ {
		arg := reflect.New(method.In(i)).Elem()
		switch {
		case arg.Type() == reflect.TypeFor[*io.SectionReader]():
			arg.Set(reflect.ValueOf(io.NewSectionReader(strings.NewReader("content"), 0, 7)))
		case arg.Kind() == reflect.String && len(texts) > 0:
			arg.SetString(texts[0])
			texts = texts[1:]
		default:
			fill(arg)
		}
		args = append(args, arg)
	}
	return args
}

// fill gives a value, and all that it holds, something that is not zero.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" {
				fill(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"key": "value"}))
	case reflect.String:
		v.SetString("text")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func checkRequest(t *testing.T, m *discovery.Method, r *http.Request) {
	host := strings.TrimPrefix(r.URL.Host, "here-") // Vertex AI has one for each region.
	if _, ok := m.Match(r); !ok || host != m.Host() || r.URL.Scheme != "https" {
		t.Errorf("%s is not at %s %s", m.ID, r.Method, r.URL)
	}
	for _, violation := range m.QueryViolations(r.URL.Query()) {
		t.Error(violation)
	}

	data, err := io.ReadAll(r.Body)
	testenv.Must(t, err)
	if hasBody := len(data) > 0; hasBody != (m.Request != nil) {
		t.Fatalf("its body is %q, and the document wants %v", data, m.Request)
	}
	if m.Request != nil {
		var body any
		start := bytes.IndexByte(data, '{') // In an upload it is the first of two parts.
		testenv.Must(t, json.NewDecoder(bytes.NewReader(data[start:])).Decode(&body))
		checkTypes(t, m, "body", m.Request, body)
	}
}

// checkTypes holds the names and types in some JSON to a schema. The simulator checks real values.
func checkTypes(t *testing.T, m *discovery.Method, at string, s *discovery.Schema, value any) {
	if s == nil || !m.Resolve(s).Fits(value) {
		t.Errorf("%s cannot be %#v", at, value)
		return
	}
	s = m.Resolve(s)
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			checkTypes(t, m, at+"."+name, s.Field(name), field)
		}
	case []any:
		checkTypes(t, m, at+".0", s.Items, value[0])
	}
}

// sample returns JSON that has every field of a schema. within lists the schemas around it, which could recur.
func sample(m *discovery.Method, s *discovery.Schema, within []string) any {
	if s.Ref != "" && slices.Contains(within, s.Ref) {
		return nil
	}
	within = append(slices.Clip(within), s.Ref)
	s = m.Resolve(s)

	switch s.Type {
	case "object":
		fields := map[string]any{}
		for name, field := range s.Properties {
			fields[name] = sample(m, field, within)
		}
		if s.AdditionalProperties != nil {
			fields["key"] = sample(m, s.AdditionalProperties, within)
		}
		return fields
	case "array":
		return []any{sample(m, s.Items, within)}
	case "boolean":
		return true
	case "integer":
		return 1
	case "number":
		return 1.5
	}
	if strings.HasSuffix(s.Format, "int64") {
		return "1"
	}
	return "text" // This is base64 too.
}

func checkFilled(t *testing.T, at string, v reflect.Value) {
	isEmptyStruct := v.Kind() == reflect.Struct && v.NumField() == 0
	if v.IsZero() && !isEmptyStruct {
		t.Errorf("Google's answer leaves %s empty", at)
		return
	}
	switch {
	case v.Kind() == reflect.Pointer:
		checkFilled(t, at, v.Elem())
	case v.Kind() == reflect.Slice:
		checkFilled(t, at+".0", v.Index(0))
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for field, value := range v.Fields() {
			checkFilled(t, at+"."+field.Name, value)
		}
	}
}

func TestZerosThatDifferFromGooglesDefaultsAreSent(t *testing.T) {
	for want, value := range map[string]any{
		`{"automaticRestart":false}`:       Scheduling{},
		`{"retentionDurationSeconds":"0"}`: SoftDeletePolicy{},
		`{"spot":{}}`:                      QueuedResource{Spot: &Spot{}},
	} {
		if got, err := json.Marshal(value); err != nil || string(got) != want {
			t.Errorf("%T is sent as %s (%v), want %s", value, got, err, want)
		}
	}
}

func TestNameStaysOnePartOfAPath(t *testing.T) {
	const want = "https://storage.googleapis.com/storage/v1/b/runs/o/a%2Fb%20c%2B%3F%25?alt=media"
	if got := DownloadURL("runs", "a/b c+?%"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestRefusalIsReadInEachOfItsForms(t *testing.T) {
	for body, want := range map[string]string{
		`{"error": {"message": "No.", "errors": [{"reason": "forbidden"}]}}`:                "Google answered 403: No. [forbidden]",
		`{"error": {"message": "No.", "status": "DENIED", "details": [{"reason": "OFF"}]}}`: "Google answered 403: No. [DENIED OFF]",
		`{"error": "invalid_grant"}`: `Google answered 403: {"error": "invalid_grant"} [invalid_grant]`,
		`<p>A proxy's page`:          "Google answered 403: <p>A proxy's page []",
	} {
		refusal := NewError(http.StatusForbidden, []byte(body))
		if got := fmt.Sprint(refusal, " ", refusal.Reasons); got != want {
			t.Errorf("%s gives %q, want %q", body, got, want)
		}
	}
}

func TestUploadThatStallsEndsAndHidesItsSession(t *testing.T) {
	content := io.NewSectionReader(bytes.NewReader(make([]byte, ChunkSize+1)), 0, ChunkSize+1)
	for want, chunkErr := range map[string]error{"stalled at byte 1024": nil, "broken": errors.New("broken")} {
		client := Client{HTTP: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
			if chunkErr != nil && r.URL.Query().Has("upload_id") {
				return nil, chunkErr
			}
			header := http.Header{
				"Location":                    {"http://127.0.0.1:9/upload?upload_id=hidden"},
				"X-Http-Status-Code-Override": {"308"},
				"Range":                       {"bytes=0-1023"},
			}
			return &http.Response{StatusCode: http.StatusOK, Header: header, Body: http.NoBody}, nil
		})}}

		said := fmt.Sprint(client.PutObject(t.Context(), "runs", &Object{Name: "large"}, content))
		if !strings.Contains(said, want) || strings.Contains(said, "hidden") {
			t.Errorf("got %q, want %q and no session", said, want)
		}
	}
}
