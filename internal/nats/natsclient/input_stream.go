package natsclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// ErrNoStream reports that no stream takes an input's subject.
var ErrNoStream = errors.New("no stream stores this subject: check its spelling, or first run the pipeline that publishes to it")

// An InputStream is the stream that an input reads.
type InputStream struct {
	*Stream
	// Filter finds the input's messages in the stream. It differs from the input's
	// subject if the stream stores them under other subjects.
	Filter string
}

// FindInputStream returns the one stream that holds the messages published under filter.
func (c *Client) FindInputStream(ctx context.Context, filter string) (InputStream, error) {
	s, err := c.findStream(ctx, filter)
	switch {
	case err != nil:
		return InputStream{}, err
	case s == nil:
		return InputStream{}, ErrNoStream
	case !s.KeepsConsumed():
		return InputStream{}, fmt.Errorf("stream %s removes messages once they are read, so they could not be read again after a crash: use a stream with limits retention", s.Config.Name)
	case !s.takesAll(filter):
		names, err := c.streamNames(ctx, filter)
		if err != nil {
			return InputStream{}, err
		}
		if len(names) > 1 {
			return InputStream{}, fmt.Errorf("the subject is spread over the streams %s: name an input for each", strings.Join(names, ", "))
		}
	}
	switch stored := s.StoredAs(filter); {
	case len(stored) == 1:
		return InputStream{s, filter}, nil
	case s.TakesOnly(filter):
		return InputStream{s, ">"}, nil
	default:
		return InputStream{}, fmt.Errorf("stream %s has a subject_transform that stores these messages under %s, where they cannot be told from its others: read all that the stream takes (%s), or remove the transform",
			s.Config.Name, stored[1], strings.Join(s.Config.Subjects, ", "))
	}
}

// CheckInput reaches the server and says what an input would read. It changes nothing.
func (c Connection) CheckInput(ctx context.Context, url string) (description string, err error) {
	address, err := ParseAddress(url)
	if err != nil {
		return "", err
	}
	if err := CheckFilter(address.Path); err != nil {
		return "", address.Wrap(err)
	}
	return c.describeOnce(ctx, address, func(ctx context.Context, client *Client) (string, error) {
		s, err := client.FindInputStream(ctx, address.Path)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("stream %s, which holds %d messages", s.Config.Name, s.State.Msgs), nil
	})
}
