package s3_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestNotificationShapes(t *testing.T) {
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
		if w.equal(message, got, want); understood != (want != nil) {
			t.Errorf("%s: understood is %v", message, understood)
		}
	}
}

// expectNotified has a bucket notify a queue, and lists only at the start.
func (w *world) expectNotified(arn, url string) {
	bucket, _ := s3test.Split(w.bucket)
	_, err := w.API.PutBucketNotificationConfiguration(w.Context(), &awss3.PutBucketNotificationConfigurationInput{
		Bucket: bucket, NotificationConfiguration: &types.NotificationConfiguration{
			QueueConfigurations: []types.QueueConfiguration{{QueueArn: &arn, Events: []types.Event{"s3:ObjectCreated:*"}}},
		},
	})
	w.check(err)
	w.client = s3.NewClient(s3.Config{Notify: url, Timeout: 3 * time.Second})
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
	w.expectNotified(attributes()["QueueArn"], *queue.QueueUrl)
	w.await("an empty queue", func() bool {
		now := attributes()
		return now["ApproximateNumberOfMessages"] == "0" && now["ApproximateNumberOfMessagesNotVisible"] == "0"
	})
	w.fails(s3.NewClient(s3.Config{Notify: *queue.QueueUrl + "-typo"}).CheckNotify(t.Context()), "queue does not exist")
}

func TestNotificationsFromMinIOOverNATS(t *testing.T) {
	url := natstest.Start(t).URL
	w := newWorld(t, s3test.MinIO(t, "MINIO_NOTIFY_NATS_ENABLE_A=on", "MINIO_NOTIFY_NATS_SUBJECT_A=events",
		"MINIO_NOTIFY_NATS_ADDRESS_A="+strings.TrimPrefix(url, "nats://")))
	w.expectNotified("arn:minio:sqs::A:nats", url+","+url+"/events") // each server of a list may have its scheme
}
