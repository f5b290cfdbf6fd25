//go:build e2e

package s3_test

import (
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/s3"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/test/seaweed"
	"github.com/sortie/sortie/test/testenv"
)

// realServer returns the variables that lead to a real server, and the address of a bucket there.
// That is SeaweedFS, unless TEST_S3_BUCKET names a bucket that the tests' own variables lead to.
func realServer(t *testing.T) (env shell.Environ, bucket string) {
	if address := os.Getenv("TEST_S3_BUCKET"); address != "" {
		return shell.Current(), address
	}
	server := seaweed.Start(t)
	testenv.Must(t, server.MakeBucket("runs"))
	return server.Env(), "s3://runs"
}

func TestRealServer(t *testing.T) {
	env, bucket := realServer(t)
	client := aws.Connect(env)
	folder := strings.ToLower(rand.Text())
	defer func() { testenv.Must(t, s3.Open(client, bucket, nil).Delete(t.Context(), folder)) }()
	open := func() *s3.Store { return s3.Open(client, bucket+"/"+folder+"/"+rand.Text(), nil) }

	t.Run("probe", func(t *testing.T) { testenv.Must(t, open().Probe(t.Context())) })
	storetest.Run(t, func(*testing.T) store.Store { return open() })

	t.Run("walk", func(t *testing.T) {
		s := open()
		for _, key := range []string{"d/08", "d/10", "d/11", "d/12/a b+c", "d/20", "dd/30"} {
			put(t, s, key, key)
		}
		testenv.Equal(t, "from the start", walk(t, s, "d", ""), "08 10 11 12/a b+c 20")
		testenv.Equal(t, "from 11", walk(t, s, "d", "11"), "11 12/a b+c 20")
		wantDownload(t, client, s.Address()+"/d/12", map[string]string{"a b+c": "d/12/a b+c"})
		wantDownload(t, client, s.Address()+"/d/20", map[string]string{"20": "d/20"})
	})

	t.Run("parts and copies", func(t *testing.T) {
		s := open()
		s.SetPartSize(5 << 20)
		for _, value := range []string{"small", strings.Repeat(alphabet, 450_000)} {
			put(t, s, "d/from é+", value)
			testenv.Must(t, s.CopyFrom(t.Context(), "d/to", s, "d/from é+"))
			holds(t, s, "d/to", value)
		}
		testenv.Equal(t, "notes of uploads", walk(t, s, store.PartDir, ""), "")
	})

	t.Run("what a pod gets", func(t *testing.T) {
		s := open()
		put(t, s, "bin/a b", "runner")
		grant, err := s.Grant(t.Context())
		testenv.Must(t, err)
		holds(t, s3.Open(aws.Connect(grant.Variables), s.Address(), nil), "bin/a b", "runner")

		address, err := s.SignedURL(t.Context(), "bin/a b", time.Minute)
		testenv.Must(t, err)
		response, err := http.Get(address)
		testenv.Must(t, err)
		defer response.Body.Close()
		got, err := io.ReadAll(response.Body)
		testenv.Must(t, err)
		testenv.Equal(t, "at the signed URL", string(got), "runner")
	})

	t.Run("mistakes", func(t *testing.T) {
		wrongKey := aws.Connect(env.With(shell.Environ{"AWS_ACCESS_KEY_ID": "wrong", "AWS_SECRET_ACCESS_KEY": "wrong"}))
		wantProblem(t, s3.Open(wrongKey, bucket, nil).Check(t.Context()), problem.NoCredentials, bucket)
		missing := "s3://" + folder
		wantProblem(t, s3.Open(client, missing, nil).Check(t.Context()), problem.FileNotFound, missing)
	})
}
