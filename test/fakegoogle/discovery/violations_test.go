package discovery

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

func TestRequestThatDepartsFromTheDocumentIsFound(t *testing.T) {
	insert := Methods(t)["compute.instances.insert"]
	for _, c := range []struct{ query, body, want string }{
		{"requestId=1", `{"name": "vm", "scheduling": {"maxRunDuration": {"seconds": "60"}}}`, ""},
		{"requestID=1", `{}`, "there is no parameter requestID=1"},
		{"", `{"Name": "vm"}`, "body has no field Name"},
		{"", `{"name": "VM"}`, "body.name cannot be VM"},
		{"", `{"scheduling": {"maxRunDuration": {"seconds": "1m"}}}`, "body.scheduling.maxRunDuration.seconds cannot be 1m"},
		{"", `{"scheduling": {"provisioningModel": "CHEAP"}}`, "body.scheduling.provisioningModel cannot be CHEAP"},
		{"", `{"disks": [{"boot": "yes"}]}`, "body.disks.0.boot cannot be yes"},
		{"", `{"labels": {"run": "A"}}`, "run=A cannot be a label"},
		{"", `{"status": "RUNNING"}`, "body.status is output only"},
	} {
		query, err := url.ParseQuery(c.query)
		testenv.Must(t, err)
		var body map[string]any
		testenv.Must(t, json.Unmarshal([]byte(c.body), &body))
		if got := strings.Join(insert.Violations(query, body), "; "); got != c.want {
			t.Errorf("?%s with %s gives %q, want %q", c.query, c.body, got, c.want)
		}
	}
}
