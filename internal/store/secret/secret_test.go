package secret

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

type sink struct{ strings.Builder }

func (*sink) Close() error { return nil }

func TestMaskAcrossEveryBoundary(t *testing.T) {
	const log, want = "abcabcd abcdef line\nbreak abc", "abc*** *** *** abc"
	for size := 1; size <= len(log); size++ {
		var out sink
		w := Values{"A": "abcd", "B": "abcdef", "C": "line\nbreak"}.Mask(&out)
		for piece := range slices.Chunk([]byte(log), size) {
			_, err := w.Write(piece)
			testenv.Must(t, err)
		}
		held := strings.TrimPrefix(want, out.String())
		testenv.Must(t, w.Close())
		if held != "abc" || out.String() != want {
			t.Errorf("in writes of %d: %q", size, out.String())
		}
	}
}

func TestMaskKnowsHowProgramsPrintAValue(t *testing.T) {
	for value, printed := range map[string][]string{
		"hf_one111\r":                        {"hf_one111", `$'hf_one111\r'`},
		"first-111\nsecond-222":              {"first-111 second-222"},
		"pa'ss222":                           {`'pa'\''ss222'`, `'pa'"'"'ss222'`, `'pa\'ss222'`},
		"a b/c+333":                          {"a+b%2Fc%2B333", "a%20b%2Fc%2B333", "a%20b/c%2B333"},
		"q\"<\n444":                          {`{"k": "q\"<\n444"}`, `"q\"\u003c\n444"`},
		"https://me:hunter555@proxy.example": {"login me, hunter555"},
	} {
		for _, line := range printed {
			var out sink
			w := Values{"A": text.Raw(value)}.Mask(&out)
			_, err := w.Write([]byte(line))
			testenv.Must(t, err)
			testenv.Must(t, w.Close())
			if !strings.Contains(out.String(), mask) || strings.ContainsAny(out.String(), "12345") {
				t.Errorf("%q, printed as %s, gives %s", value, line, out.String())
			}
		}
	}
}

func TestWhatLooksLikeACredential(t *testing.T) {
	long := strings.Repeat("aB3", 12)
	for _, pair := range []string{
		"HF_TOKEN=hf_FAKE222", "WANDB_API_KEY=wb_FAKE111", "AWS_SECRET_ACCESS_KEY=/aB+" + long,
		"DB_PASSWORD=hunter2", "PGPASSWORD=pass", "client_secret=abcd",
		"HF_TOKEN_WRITE=" + long, "OPENAI_API_KEYS=a1,b2", "MYSQL_PWD=hunter2", "AZURE_STORAGE_KEY=aB/" + long + "/==",
		"INDEX=https://" + long + "@index.example/", "DATA=https://store.example/x?sv=1&sig=" + long,
		"KAGGLE_KEY=" + long, "NEPTUNE_API_TOKEN=" + long + "==", "X=hf_" + long, "HEADER=Bearer ghp_" + long,
		"PIP_INDEX_URL=https://me:pw@index.example/simple",
	} {
		if name, value, _ := strings.Cut(pair, "="); !IsCredential(name, value) {
			t.Errorf("%s is not taken for one", pair)
		}
	}
	for _, pair := range []string{
		"TOKENIZERS_PARALLELISM=false", "MAX_TOKENS=4096", "MAX_TOKENS=100000000", "TOKENIZER=bert-base-uncased",
		"EOS_TOKEN=<|endoftext|>", "PAD_TOKEN=[PAD]",
		"HF_HUB_DISABLE_IMPLICIT_TOKEN=1", "USE_AUTH_TOKEN=true", "METRIC_KEY=eval/top5_accuracy",
		"SORT_KEY=loss", "HF_TOKEN_PATH=/home/me/token",
		"METRIC_KEY=eval_accuracy_top1", "CACHE_KEY=resnet50-imagenet-v1", "EOS_TOKEN=endoftext", "EVAL_PASS=validation",
		"FILE_PAT=train-*.parquet",
		"TOKEN_BUDGET=1000000000000", "SERVER=http://node-0123.cluster.example",
		"GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json", "URL=https://host.example:8080/a@b",
		"COMMIT=" + long, "MODEL=sk-learn", "HF_TOKEN=",
	} {
		if name, value, _ := strings.Cut(pair, "="); IsCredential(name, value) {
			t.Errorf("%s is taken for one", pair)
		}
	}
}

func TestRedactor(t *testing.T) {
	p := &plan.Plan{Roles: []plan.Role{{
		Setup: plan.Setup{
			Envs:  []plan.Env{plan.Literal("DB_PASSWORD", "hunter$two"), plan.Literal("LR", "0.001")},
			Steps: []text.Raw{"export HF_TOKEN=insetup123"},
		},
		Command: plan.Command{Words: []text.Raw{"train", "--api-key", "plainword", "--lr", "0.001"}},
	}}}
	r := NewRedactor(p)
	for s, want := range map[string]string{
		"logging in with hunter$two at 0.001":    "logging in with *** at 0.001",
		`+os.environ["WANDB_API_KEY"] = "abcdx"`: `+os.environ["WANDB_API_KEY"] = "***"`,
		"export HF_TOKEN=hf_FAKE222; train":      "export HF_TOKEN=***; train",
		"train --token abcdef123 --seed 12345":   "train --token *** --seed 12345",
		"echoed insetup123":                      "echoed ***",
		"git clone https://me:pw@host/x":         "git clone https://me:***@host/x",
		"token = tokenizer.next_token":           "token = tokenizer.next_token",
		`password = os.environ["PASSWORD"]`:      `password = os.environ["PASSWORD"]`,
		"--token $TOKEN1234 max_token=100":       "--token $TOKEN1234 max_token=100",
	} {
		if got := r.Text(s); got != want {
			t.Errorf("%s gives %s", s, got)
		}
	}
	redacted, err := Redact(r, p)
	testenv.Must(t, err)
	role := redacted.Roles[0]
	const want = "[{DB_PASSWORD ***} {LR 0.001}] [train --api-key *** --lr 0.001]"
	if got := fmt.Sprint(role.Setup.Envs, role.Command.Words); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if p.Roles[0].Setup.Envs[0].Value != "hunter$$two" {
		t.Error("the plan itself was changed")
	}
}

func TestEachRoleReadsBackItsOwnSecrets(t *testing.T) {
	s := &mem.Store{}
	if stored, err := Read(t.Context(), s, "secrets"); err != nil || stored != nil {
		t.Errorf("a run with no secrets has %v, %v", stored, err)
	}
	newRole := func(name string) *plan.Role {
		role := &plan.Role{Name: name}
		role.Secrets = []string{"TOKEN"}
		return role
	}
	trainer := newRole("trainer")
	judge := newRole("judge")
	values := Values{}
	values.Set(trainer, "TOKEN", "one\xff")
	values.Set(judge, "TOKEN", "two")
	testenv.Must(t, values.Write(t.Context(), s, "secrets"))

	stored, err := Read(t.Context(), s, "secrets")
	testenv.Must(t, err)
	for role, want := range map[*plan.Role]string{trainer: "one\xff", judge: "two"} {
		if got := stored.Of(role); !maps.Equal(got, map[string]string{"TOKEN": want}) {
			t.Errorf("the %s gets %q", role.Name, got)
		}
	}
}
