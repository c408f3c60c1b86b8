package s3

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// A queueFeed is the SQS queue that a client's Config.Notify names.
type queueFeed struct{ client *Client }

func parseQueue(raw string) (*url.URL, error) {
	if strings.HasPrefix(raw, "nats://") || strings.HasPrefix(raw, "tls://") {
		return nil, errors.New("names NATS, for which a Go program sets Config.Feed to nats.Feed{URL: …} in place of Config.Notify")
	}
	queue, err := parseServer(raw)
	if err != nil || len(queue.Path) <= 1 {
		return nil, errors.New("must be the URL of an SQS queue, or nats://HOST:PORT/SUBJECT")
	}
	return queue, nil
}

var (
	// usualQueueHost matches the hosts in the queue URLs that AWS gives out.
	usualQueueHost = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(sqs\.[a-z0-9-]+|[a-z0-9-]+\.queue)\.amazonaws\.com(\.cn)?$`)
	})
	// regionInHost also finds the region in FIPS, dual-stack and VPC hosts.
	regionInHost = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d+)\.(?:.*\.)?(?:amazonaws\.com|api\.aws)`)
	})
)

// reachQueue has a client use the region in a queue's URL. For AWS's usual host the SDK
// chooses the endpoint, and so honours its FIPS and dual-stack settings. Any other host is
// used as it is, and the SDK would refuse those settings beside it.
func reachQueue(queue *url.URL) func(*sqs.Options) {
	return func(o *sqs.Options) {
		if found := regionInHost().FindStringSubmatch(queue.Host); found != nil {
			o.Region = found[1]
		}
		if usualQueueHost().MatchString(queue.Host) {
			o.BaseEndpoint = nil
			return
		}
		o.BaseEndpoint = aws.String(queue.Scheme + "://" + queue.Host)
		o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
		o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
	}
}

// use runs requests to the queue, and classifies their error.
func (f queueFeed) use(ctx context.Context, requests func(api *sqs.Client, queueURL *string) error) error {
	s, err := f.client.connect()
	if err != nil {
		return err
	}
	queue, err := parseQueue(s.config.Notify)
	if err != nil {
		return err
	}
	if err := requests(sqs.NewFromConfig(s.aws, reachQueue(queue)), &s.config.Notify); err != nil {
		return fmt.Errorf("%s: %w", queue, s.classify(ctx, err))
	}
	return nil
}

func (f queueFeed) Check(ctx context.Context) error {
	return f.use(ctx, func(api *sqs.Client, queueURL *string) error {
		_, err := api.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: queueURL})
		return err
	})
}

func (f queueFeed) Follow(ctx context.Context, connected func(missed bool), take func([]byte) bool) error {
	// A long poll must end before the connection times out. SQS allows 20 s at most.
	wait := int32(max(1, min(20, f.client.config.Timeout.Seconds()*2/3)))
	return f.use(ctx, func(api *sqs.Client, queueURL *string) error {
		for {
			received, err := api.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: queueURL, MaxNumberOfMessages: 10, WaitTimeSeconds: wait})
			if err != nil {
				return err
			}
			var taken []types.DeleteMessageBatchRequestEntry
			for i, message := range received.Messages {
				if take([]byte(aws.ToString(message.Body))) {
					taken = append(taken, types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: message.ReceiptHandle})
				}
			}
			if len(taken) > 0 {
				if _, err := api.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: queueURL, Entries: taken}); err != nil {
					return err
				}
			}
			connected(false) // a queue keeps its messages while no one listens
		}
	})
}
