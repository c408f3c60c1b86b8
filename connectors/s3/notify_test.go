package s3_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestNotificationShapes(t *testing.T) {
	t.Parallel()
	w := &world{T: t}
	for message, want := range map[string][]string{
		`{"Records":[{"s3":{"bucket":{"name":"b"},"object":{"key":"a+b%2Bc"}}},{"s3":{"bucket":{"name":"b"},"object":{"key":"d/"}}}]}`: {"s3://b/a b+c"},
		`{"Type":"Notification","Message":"{\"Records\":[{\"s3\":{\"bucket\":{\"name\":\"b\"},\"object\":{\"key\":\"k\"}}}]}"}`:        {"s3://b/k"},
		`{"source":"aws.s3","detail":{"bucket":{"name":"b"},"object":{"key":"k"}}}`:                                                    {"s3://b/k"},
		`{"Event":"s3:TestEvent"}`: {},
		`{"order":1}`:              nil,
		`hello`:                    nil,
	} {
		got, understood := s3.ParseNotification([]byte(message))
		w.equal(message, got, want)
		if understood != (want != nil) {
			t.Errorf("%s: understood is %v", message, understood)
		}
	}
}

// expectNotified has the bucket send notifications to an ARN, and checks that a source
// that hardly lists finds new objects by them.
func (w *world) expectNotified(arn string, config s3.Config) {
	bucket, _ := s3test.Split(w.bucket)
	_, err := w.API.PutBucketNotificationConfiguration(w.Context(), &awss3.PutBucketNotificationConfigurationInput{
		Bucket: bucket, NotificationConfiguration: &types.NotificationConfiguration{
			QueueConfigurations: []types.QueueConfiguration{{QueueArn: &arn, Events: []types.Event{"s3:ObjectCreated:*"}}},
		},
	})
	w.check(err)
	config.Timeout = 3 * time.Second
	w.client = w.newClient(config)
	w.check(w.client.CheckNotify(w.Context()))
	w.Put(w.url("in/backlog"), "1")
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: time.Hour})
	expect("1")
	w.Put(w.url("in/a"), "2")
	expect("1", "2")
	w.Put(w.url("elsewhere/a"), "no")
	w.Put(w.url("in/a b+é%"), "3")
	expect("1", "2", "3")
}

func TestNotificationsFromSQS(t *testing.T) {
	w := newWorld(t, s3test.Moto(t))
	api := sqs.New(sqs.Options{BaseEndpoint: &w.Endpoint, Region: s3test.Region, Credentials: w.API.Options().Credentials})
	queue, err := api.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: aws.String("events")})
	w.check(err)
	attributes := func() map[string]string {
		got, err := api.GetQueueAttributes(t.Context(), &sqs.GetQueueAttributesInput{QueueUrl: queue.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{"All"}})
		w.check(err)
		return got.Attributes
	}
	if !strings.HasPrefix(*queue.QueueUrl, w.Endpoint) {
		t.Fatalf("the queue %s is not on the test's server", *queue.QueueUrl)
	}
	// The queue is reached through a proxy, which refuses the first calls for messages.
	refusals := make(chan string, 3)
	for _, code := range []string{"RequestThrottled", "AccessDenied", "QueueDoesNotExist"} {
		refusals <- code
	}
	close(refusals)
	target, err := url.Parse(w.Endpoint)
	w.check(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") == "AmazonSQS.ReceiveMessage" {
			if code, ok := <-refusals; ok {
				http.Error(answer, `{"__type":"`+code+`"}`, http.StatusBadRequest)
				return
			}
		}
		proxy.ServeHTTP(answer, r)
	}))
	t.Cleanup(front.Close)
	t.Setenv("AWS_USE_FIPS_ENDPOINT", "true")
	t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", "true")
	w.expectNotified(attributes()["QueueArn"], s3.Config{Notify: strings.Replace(*queue.QueueUrl, w.Endpoint, front.URL, 1)})
	w.await("an empty queue", func() bool {
		now := attributes()
		return now["ApproximateNumberOfMessages"] == "0" && now["ApproximateNumberOfMessagesNotVisible"] == "0"
	})
	w.fails(w.newClient(s3.Config{Notify: *queue.QueueUrl + "-typo"}).CheckNotify(t.Context()), "queue does not exist")
}

func TestNotificationsFromMinIOOverNATS(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t).URL
	w := newWorld(t, s3test.MinIO(t, "MINIO_NOTIFY_NATS_ENABLE_A=on", "MINIO_NOTIFY_NATS_SUBJECT_A=events",
		"MINIO_NOTIFY_NATS_ADDRESS_A="+strings.TrimPrefix(server, "nats://")))
	w.expectNotified("arn:minio:sqs::A:nats", s3.Config{Feed: nats.Feed{URL: server + "," + server + "/events"}}) // each server of a list may have its scheme
}

func TestQueueIsReachedInItsRegionAndWithTheFIPSSetting(t *testing.T) {
	t.Parallel()
	for host, want := range map[string][2]string{
		"sqs.eu-west-1.amazonaws.com":                  {"eu-west-1", "sqs-fips.eu-west-1.api.aws"},
		"us-east-2.queue.amazonaws.com":                {"us-east-2", "sqs-fips.us-east-2.api.aws"},
		"sqs-fips.us-west-2.amazonaws.com":             {"us-west-2", "sqs-fips.us-west-2.amazonaws.com"},
		"sqs.us-gov-west-1.api.aws":                    {"us-gov-west-1", "sqs.us-gov-west-1.api.aws"},
		"vpce-1a-2b.sqs.ap-south-1.vpce.amazonaws.com": {"ap-south-1", "vpce-1a-2b.sqs.ap-south-1.vpce.amazonaws.com"},
		"queues.example":                               {"us-east-1", "queues.example"},
	} {
		o := sqs.Options{Region: "us-east-1", BaseEndpoint: aws.String("http://storage.example")}
		o.EndpointOptions.UseFIPSEndpoint, o.EndpointOptions.UseDualStackEndpoint = aws.FIPSEndpointStateEnabled, aws.DualStackEndpointStateEnabled
		s3.ReachQueue(&url.URL{Scheme: "https", Host: host})(&o)
		endpoint, err := sqs.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), sqs.EndpointParameters{
			Region: &o.Region, Endpoint: o.BaseEndpoint,
			UseFIPS:      aws.Bool(o.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
			UseDualStack: aws.Bool(o.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
		})
		if got := [2]string{o.Region, endpoint.URI.Host}; err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", host, got, err, want)
		}
	}
}

// A brittleFeed delivers one message each time that it is followed, and then fails.
type brittleFeed chan string

func (brittleFeed) Check(context.Context) error { return nil }

func (f brittleFeed) Follow(ctx context.Context, connected func(bool), take func([]byte) bool) error {
	connected(false)
	select {
	case message := <-f:
		take([]byte(message))
	case <-ctx.Done():
	}
	return errors.New("broken")
}

func TestFeedIsRestartedAfterAnyError(t *testing.T) {
	t.Parallel()
	w, feed := fakeWorld(t), make(brittleFeed, 2)
	w.client = w.newClient(s3.Config{Feed: feed})
	w.Put(w.url("in/a"), "a")
	expect := w.watch(s3.Input{Paths: []string{w.url("in/")}, Poll: time.Hour})
	want := []string{"a"}
	expect(want...)
	bucket, _ := s3test.Split(w.bucket)
	for _, name := range []string{"b", "c"} {
		w.Put(w.url("in/"+name), name)
		feed <- `{"detail":{"bucket":{"name":"` + *bucket + `"},"object":{"key":"in/` + name + `"}}}`
		want = append(want, name)
		expect(want...)
	}
}

func TestNATSInNotifyNamesTheFeedOption(t *testing.T) {
	t.Parallel()
	(&world{T: t}).fails(s3.Config{Notify: "nats://127.0.0.1:4222/events"}.Validate(), "Config.Feed")
}
