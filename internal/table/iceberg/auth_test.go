package iceberg

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/internal/testutil/tabletest"
)

// guarded returns the URL of a catalog that repeats the Authorization header of what it does not admit.
func guarded(t *testing.T, admits func(w http.ResponseWriter, r *http.Request) bool) string {
	return tabletest.Proxy(t, tabletest.NewCatalog(t, "file:///nowhere").URL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		if admits(w, r) {
			next.ServeHTTP(w, r)
		} else if r.URL.Path != "/v1/oauth/tokens" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":{"message":"bad header %s"}}`, r.Header.Get("Authorization"))
		}
	})
}

func refusesWithoutSecret(t *testing.T, config Config, want string) {
	t.Helper()
	_, err := open(config).Load(t.Context())
	fails(t, err, want)
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the error shows the secret: %v", err)
	}
}

func TestToken(t *testing.T) {
	url := guarded(t, func(_ http.ResponseWriter, r *http.Request) bool {
		return r.Header.Get("Authorization") == "Bearer right"
	})
	_, err := open(Config{URL: url + "/v1/", Token: "right\n"}).Load(t.Context())
	expect.NoError(t, err)
	refusesWithoutSecret(t, Config{URL: url, Token: "hunter2"}, "401")
	refusesWithoutSecret(t, Config{URL: strings.Replace(url, "//", "//me:hunter2@", 1)}, "no credentials")
	refusesWithoutSecret(t, Config{URL: url + "/wrong", Token: "right"}, "404")
}

func TestOAuthRenewsARefusedToken(t *testing.T) {
	var issued, valid atomic.Int64
	url := guarded(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path != "/v1/oauth/tokens":
			return r.Header.Get("Authorization") == fmt.Sprint("Bearer token", valid.Load())
		case r.FormValue("client_id") == "me" && r.FormValue("client_secret") == "ri:ght" && r.FormValue("scope") == "catalog":
			valid.Store(issued.Add(1))
			fmt.Fprintf(w, `{"access_token":"token%d","token_type":"bearer","expires_in":3600}`, valid.Load())
		default:
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not %s"}`, r.FormValue("client_secret"))
		}
		return false
	})
	b := open(Config{URL: url, Credential: "me:ri:ght"})
	for i, want := range []int64{1, 1, 2} {
		if i == 2 {
			valid.Store(0)
		}
		_, err := b.Load(t.Context())
		expect.NoError(t, err)
		equal(t, "tokens", issued.Load(), want)
	}
	refusesWithoutSecret(t, Config{URL: url, Credential: "me:hunter2"}, "invalid_client")
}

func TestRedirectIsNotFollowed(t *testing.T) {
	url := tabletest.Proxy(t, "", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		equal(t, "path", r.URL.Path, "/v1/config")
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	})
	refusesWithoutSecret(t, Config{URL: url, Token: "hunter2"}, "302")
}

func TestSigV4(t *testing.T) {
	s3test.Fake(t).Setenv()
	url := guarded(t, func(_ http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.Header.Get("Authorization"), "/us-east-1/glue/aws4_request")
	})
	_, err := open(Config{URL: url, SigV4: "glue"}).Load(t.Context())
	expect.NoError(t, err)
	for url, want := range map[string]string{
		"https://glue.eu-west-1.amazonaws.com/iceberg": "glue eu-west-1", "https://s3tables.us-east-2.amazonaws.com/iceberg": "s3tables us-east-2",
		"https://glue.eu-west-1.amazonaws.com.example.org": " ", "http://localhost:8181": " ",
	} {
		service, region := awsService(url)
		equal(t, url, service+" "+region, want)
	}
}

func TestFilesAreReachedWithVendedCredentials(t *testing.T) {
	server := s3test.Fake(t)
	server.Setenv()
	bucket := server.Bucket()
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
	catalog := tabletest.NewCatalog(t, strings.Replace(bucket, "s3:", "s3a:", 1))
	catalog.Settings = map[string]string{"s3.endpoint": server.Endpoint, "s3.access-key-id": "vended", "s3.secret-access-key": "x", "s3.session-token": "session"}
	server.Inject(func(r s3test.Request) s3test.Fault {
		if !strings.Contains(r.Header.Get("Authorization"), "=vended/") || r.Header.Get("X-Amz-Security-Token") != "session" {
			return s3test.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3test.Fault{}
	})
	b := open(Config{URL: catalog.URL})
	s, err := b.Reserve(t.Context(), new(table.Snapshot), definition)
	expect.NoError(t, err)
	expect.NoError(t, b.Commit(t.Context(), s, table.Commit{}))
	equal(t, "metadata files", len(server.Keys(bucket+"/a.b.t/metadata/")), 1)
}
