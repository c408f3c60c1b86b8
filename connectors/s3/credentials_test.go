package s3_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// An issuer is a container's credentials endpoint. Its keys are named key-1, key-2 and so on.
type issuer struct {
	issued, asked atomic.Int64
	down          atomic.Bool
}

// useIssuer has the client take credentials that last for a time. The SDK takes five
// minutes off the life of a container's credentials, so those are added.
func (w *world) useIssuer(life time.Duration) *issuer {
	i := new(issuer)
	server := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, _ *http.Request) {
		i.asked.Add(1)
		if i.down.Load() {
			answer.WriteHeader(http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(answer, `{"AccessKeyId":"key-%d","SecretAccessKey":"secret","Token":"token","Expiration":%q}`,
			i.issued.Add(1), time.Now().Add(5*time.Minute+life).Format(time.RFC3339Nano))
	}))
	w.Cleanup(server.Close)
	w.T.Setenv("AWS_ACCESS_KEY_ID", "")
	w.T.Setenv("AWS_SECRET_ACCESS_KEY", "")
	w.T.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.URL)
	w.client = w.newClient(s3.Config{})
	return i
}

func keyOf(r s3test.Request) int {
	number, _ := strconv.Atoi(regexp.MustCompile(`Credential=key-(\d+)`).FindStringSubmatch(r.Header.Get("Authorization"))[1])
	return number
}

var expired = s3test.Fault{Status: 400, Code: "ExpiredToken"}

func TestTokenThatExpiresOnAHeadIsNoDenial(t *testing.T) {
	t.Parallel()
	w := fakeWorld(t)
	w.Put(w.url("a"), "a")
	w.fake.Inject(when(s3test.HeadObject, first, expired))
	w.reads(w.url("a"), "a")
}

func TestCredentialsThatTheServerCallsExpiredAreRenewed(t *testing.T) {
	w := fakeWorld(t)
	w.Put(w.url("a"), "a")
	issuer := w.useIssuer(time.Hour)
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		if keyOf(r) == 1 {
			return expired
		}
		return s3test.Fault{}
	})
	w.reads(w.url("a"), "a")
	if issued := issuer.issued.Load(); issued > 3 {
		t.Errorf("%d credentials were issued", issued)
	}
}

func TestCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	w := fakeWorld(t)
	w.Put(w.url("a"), "a")
	const life = 6 * time.Second
	issuer := w.useIssuer(life)
	var used atomic.Int64
	w.fake.Inject(func(r s3test.Request) s3test.Fault {
		used.Store(int64(keyOf(r)))
		return s3test.Fault{}
	})
	stat := func() {
		_, err := w.client.Store().Stat(t.Context(), w.url("a"))
		w.check(err)
	}
	stat()
	// A renewal that fails does no harm only if it comes while the old key is still good.
	issuer.down.Store(true)
	w.await("a renewal", func() bool { stat(); return issuer.asked.Load() > 1 })
	issuer.down.Store(false)
	w.await("a new key", func() bool { stat(); return used.Load() == 2 })
}
