package filesink

import (
	"context"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
)

func TestAnyValueIsOneFolderAndComesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	atoms := []string{"/", `\`, ".", "..", " ", "%", "%2F", "=", "\x00", "\n", "\x1b[", "\xff", "é", "日", "\u202e", "\ufffd", "+", "*", "a", "_", Null}
	text := func() (s string) {
		for range 1 + random.IntN(3) {
			s += atoms[random.IntN(len(atoms))]
		}
		return s
	}
	for range 5000 {
		name, value := text(), text()
		path, err := newPartitions([]string{name}).appendFolder(nil, []string{value})
		folder := strings.TrimSuffix(string(path), "/")
		left, right, _ := strings.Cut(folder, "=")
		gotName, _ := url.PathUnescape(left)
		gotValue, _ := url.PathUnescape(right)
		if err != nil || gotName != name || gotValue != value || right == Null || !utf8.ValidString(folder) ||
			strings.ContainsAny(folder, "/\\\x00\n\x1b*") || strings.HasPrefix(folder, ".") {
			t.Fatalf("%q=%q gives %q, %v", name, value, path, err)
		}
	}
}

func TestFoldersAreEscapedAsHiveDoes(t *testing.T) {
	if onWindows {
		t.Skip("Hive escapes more on Windows")
	}
	for _, test := range []struct{ name, value, want string }{
		{"k", "a\u3000b\u00a0c\u200b\u0085\ufffd", "k=a\u3000b\u00a0c\u200b\u0085\ufffd/"},
		{"_t", "1", "_t=1/"},
		{"größe cm", "a b.", "größe cm=a b./"},
		{"k", "<>|} !$&()+,;@`~ ", "k=<>|} !$&()+,;@`~ /"},
		{"k", "\"#%'*/:=?[\\]^{", "k=%22%23%25%27%2A%2F%3A%3D%3F%5B%5C%5D%5E%7B/"},
		{"k", "\x00\t\x1f\x7f", "k=%00%09%1F%7F/"},
		// Hive would write these as they are, and their records would be lost or changed.
		{"k", "\xff\xe3\x80", "k=%FF%E3%80/"},
		{".k", "..", "%2Ek=../"},
		{"k", Null, "k=%5F" + Null[1:] + "/"},
		{"k", "a._COPYING_", "k=a._COPYING%5F/"},
	} {
		if got, err := newPartitions([]string{test.name}).appendFolder(nil, []string{test.value}); string(got) != test.want || err != nil {
			t.Errorf("%q=%q gives %q, %v, want %q", test.name, test.value, got, err, test.want)
		}
	}
}

func TestNamesFile(t *testing.T) {
	for name, want := range map[string]bool{
		"out.csv": true, "a/out.JSONL.gz": true, "s3://b/out.parquet": true, ".hidden.csv": true,
		"s3://my.bucket": false, "out": false, "out.csv/": false, "a.b/out": false, "run.2024": false, "out.v2": false, ".out": false, ".": false, "..": false, "": false,
	} {
		if NamesFile(name) != want {
			t.Errorf("NamesFile(%q) = %v", name, !want)
		}
	}
}

func TestManifest(t *testing.T) {
	commit := commit[int]{Parts: []partRef[int]{{Entry: Entry{"k=b/part-00000.csv", 1}}, {Entry: Entry{"k=a/part-00001.csv", 2}}}}
	manifest, ours := ParseManifest(commit.manifest())
	if !ours || !manifest.Lists("k=a/part-00001.csv") || !manifest.Lists("k=b/part-00000.csv") || manifest.Lists("part-00000.csv") {
		t.Errorf("got %+v, %v", manifest, ours)
	}
	for _, foreign := range []string{"", "done", "null", `{"name": "org.apache.hadoop.fs.s3a.commit.files.SuccessData/1"}`} {
		if _, ours := ParseManifest([]byte(foreign)); ours {
			t.Errorf("%q passes for a manifest", foreign)
		}
	}
}

type nowhere struct {
	destination[int]
	draft[int]
}

func (n nowhere) Create(context.Context, string, sealFunc) (draft[int], error) { return n, nil }
func (nowhere) Write(p []byte) (int, error)                                    { return io.Discard.Write(p) }

func TestRoutingDoesNotAllocate(t *testing.T) {
	f := format{sealer: func(string) sealFunc { return nil }, partitions: newPartitions([]string{"k"})}
	s := &sink[int]{
		run:         &run{output: &output{Options: Options{RollSize: 1 << 40}, stage: flow.New(flow.Options{}).Stage("out")}},
		destination: nowhere{}, format: f, open: map[string]*part[int]{}, ctx: t.Context(),
	}
	var chunks flow.Batch[flow.Chunk]
	for i := range 1000 {
		key := []string{"a/b", "é", "", "d"}[i%4]
		chunks.Items = append(chunks.Items, flow.Chunk{Layout: &flow.Layout{}, Keys: []string{key}, Data: make([]byte, 300), Records: 1})
	}
	cut := pieceMaker{format: f}
	var pieces flow.Batch[piece]
	allocations := testing.AllocsPerRun(10, func() {
		pieces.Items = pieces.Items[:0]
		if cut.step(t.Context(), &chunks, &pieces) != nil || s.route(pieces.Items) != nil {
			t.Fatal("writing failed")
		}
	})
	if allocations > 0 || len(s.open) != 4 {
		t.Errorf("%v allocations for a batch into %d parts", allocations, len(s.open))
	}
}
