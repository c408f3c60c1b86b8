package natsclient

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestCoversAgreesWithTheServer(t *testing.T) {
	filters := []string{">", "*", "a", "b", "a.>", "a.*", "a.b", "*.b", "*.*", "*.>", "a.b.c", "a.*.c", "a.b.>"}
	for _, wide := range filters {
		for _, narrow := range filters {
			if got, want := Covers(wide, narrow), server.SubjectMatchesFilter(narrow, wide); got != want {
				t.Errorf("Covers(%s, %s) = %v", wide, narrow, got)
			}
		}
	}
}

// Each case also has the server transform one subject, which the result must match.
func TestTransformFilter(t *testing.T) {
	for _, c := range []struct{ filter, source, destination, want, subject string }{
		{"a.*", "", "x.>", "x.a.*", "a.b"},
		{"a.b.c", "a.*.*", "x.$2.{{ Wildcard(1) }}", "x.c.b", "a.b.c"},
		{"a.>", "a.*.>", "x.{{wildcard(1)}}.>", "x.*.>", "a.b.c.d"},
		{"a.*", "*.b", "x.$1", "x.a", "a.b"},
		{"a.b", "a.*", "x.{{partition(5,1)}}.y", "x.*.y", "a.b"},
		{"a.bcd", "a.*", "x.{{left(1,2)}}", "x.*", "a.bcd"},
		{"a.bcd", "a.*", "x.{{slicefromleft(1,1)}}.y", "x.>", "a.bcd"},
		{"a.b", "a.*.*", "x", "", "a.b"},
		{"a.b", "c.>", "x.>", "", "a.b"},
	} {
		expect.Equal(t, transformFilter(c.filter, c.source, c.destination), c.want)
		transform, err := server.NewSubjectTransform(c.source, c.destination)
		expect.NoError(t, err)
		if result, err := transform.Match(c.subject); (err == nil) != (c.want != "") || err == nil && !Covers(c.want, result) {
			t.Errorf("the server turns %s into %q (%v), which %q does not match", c.subject, result, err, c.want)
		}
	}
}
