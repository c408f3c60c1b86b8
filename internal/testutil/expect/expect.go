// Package expect has the assertions that tests share. One that fails ends its test with
// t.Fatal, so call them only from the test's own goroutine.
package expect

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// NoError expects err to be nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal expects two values to be deeply equal.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %.500s\nwant %.500s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Error expects an error whose message contains each of parts.
func Error(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}
