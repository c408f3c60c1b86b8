package s3test

import (
	"encoding/xml"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The operations that a Request tells apart.
const (
	ListObjects    = "ListObjects"
	HeadObject     = "HeadObject"
	GetObject      = "GetObject"
	PutObject      = "PutObject"
	CopyObject     = "CopyObject"
	DeleteObject   = "DeleteObject"
	ListUploads    = "ListUploads"
	CreateUpload   = "CreateUpload"
	UploadPart     = "UploadPart"
	CompleteUpload = "CompleteUpload"
	AbortUpload    = "AbortUpload"
)

// A Request is one that a fake server is about to answer.
type Request struct {
	*http.Request
	Operation, Bucket, Key string
	// Number counts the requests for this operation, from 1.
	Number int
}

// A Fault is a way to answer badly. The zero value answers normally.
type Fault struct {
	// Delay is a pause before the request is handled.
	Delay time.Duration
	// Pace is a pause before each MiB of the answer.
	Pace time.Duration
	// Status, with Code and Header, is the answer, and the request is not carried
	// out. As on S3, a 409 to CompleteUpload destroys the upload.
	Status int
	Code   string
	Header http.Header
	// Freeze sends nothing, and waits for the client to give up.
	Freeze bool
	// LoseReply carries the request out and then closes the connection.
	LoseReply bool
	// CutBody sends half of the answer and closes the connection. Stall sends
	// half and waits for the client to give up.
	CutBody, Stall bool
	// EmptyPage answers ListObjects with no key, and with a token for the next page.
	EmptyPage bool
}

// Inject has choose called with each later request. nil ends all faults.
func (f *FakeServer) Inject(choose func(Request) Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inject = choose
}

// Count returns how many requests there have been for an operation.
func (f *FakeServer) Count(operation string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts[operation]
}

// Flaky is for Inject. It gives a share of the requests a temporary fault, of any kind.
func Flaky(seed uint64, share float64) func(Request) Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, seed))
	return func(r Request) Fault {
		faults := []Fault{{Status: 500, Code: "InternalError"}, {Status: 503, Code: "SlowDown"}, {LoseReply: true}, {CutBody: true}}
		switch r.Operation {
		case ListObjects:
			faults = append(faults, Fault{EmptyPage: true})
		case PutObject, CompleteUpload:
			faults = append(faults, Fault{Status: 409, Code: "ConditionalRequestConflict"})
		}
		mu.Lock()
		defer mu.Unlock()
		if random.Float64() >= share {
			return Fault{}
		}
		return faults[random.IntN(len(faults))]
	}
}

func operationOf(r *http.Request) string {
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	switch query := r.URL.Query(); {
	case query.Has("uploads"):
		return map[string]string{"GET": ListUploads, "POST": CreateUpload}[r.Method]
	case query.Has("uploadId"):
		return map[string]string{"PUT": UploadPart, "POST": CompleteUpload, "DELETE": AbortUpload}[r.Method]
	case key == "":
		return map[string]string{"GET": ListObjects}[r.Method]
	case r.Header.Get("X-Amz-Copy-Source") != "":
		return CopyObject
	}
	return map[string]string{"HEAD": HeadObject, "GET": GetObject, "PUT": PutObject, "DELETE": DeleteObject}[r.Method]
}

func (f *FakeServer) chooseFault(r *http.Request) (Request, Fault) {
	request := Request{Request: r, Operation: operationOf(r)}
	request.Bucket, request.Key, _ = strings.Cut(r.URL.Path[1:], "/")
	f.mu.Lock()
	f.counts[request.Operation]++
	request.Number = f.counts[request.Operation]
	choose := f.inject
	f.mu.Unlock()
	if choose == nil {
		return request, Fault{}
	}
	return request, choose(request)
}

// firstPage is the continuation token that an empty first page gives.
const firstPage = "first-page"

func (f *FakeServer) serveWithFaults(w http.ResponseWriter, r *http.Request) {
	request, fault := f.chooseFault(r)
	time.Sleep(fault.Delay)
	query := r.URL.Query()
	token := query.Get("continuation-token")
	switch token {
	case firstPage:
		query.Del("continuation-token")
		r.URL.RawQuery = query.Encode()
	case "":
		token = firstPage
	}
	switch {
	case fault.Freeze:
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a closed connection
		<-r.Context().Done()
	case fault.Status != 0:
		_, _ = io.Copy(io.Discard, r.Body)
		if fault.Status == http.StatusConflict && request.Operation == CompleteUpload {
			f.serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, r.URL.String(), nil))
		}
		maps.Copy(w.Header(), fault.Header)
		refuse(w, fault.Status, fault.Code)
	case fault.EmptyPage:
		_ = xml.NewEncoder(w).Encode(listBucketResult{IsTruncated: true, NextContinuationToken: token})
	case fault.LoseReply, fault.CutBody, fault.Stall:
		answer := httptest.NewRecorder()
		f.serve(answer, r)
		if !fault.LoseReply {
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = w.Write(answer.Body.Next(answer.Body.Len() / 2))
			_ = http.NewResponseController(w).Flush()
		}
		if fault.Stall {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	default:
		f.serve(paced{w, fault.Pace}, r)
	}
}

type paced struct {
	http.ResponseWriter
	pace time.Duration
}

func (p paced) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		time.Sleep(p.pace)
		var n int
		n, err = p.ResponseWriter.Write(data[written:min(written+1<<20, len(data))])
		written += n
	}
	return written, err
}

type listBucketResult struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	IsTruncated           bool
	NextContinuationToken string
}

type clock struct{ behind atomic.Int64 }

func (c *clock) Now() time.Time                  { return time.Now().UTC().Add(-time.Duration(c.behind.Load())) }
func (c *clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
