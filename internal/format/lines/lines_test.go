package lines_test

import (
	"fmt"
	"testing"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/testutil/formattest"
)

func TestLinesAsSparkReadsThem(t *testing.T) {
	const a, b, empty = "{'line':'a'}", " {'line':'b'}", " {'line':''}"
	cases := map[string]formattest.Case{}
	for content, want := range map[string]string{
		"": "", "\ufeff": "", "a": a, "a\r": a, "a\r\n": a, "\ufeffa\n": a, "\n": empty[1:], "a\rb": a + b,
		"a\n\nb": a + empty + b, "a\n\rb": a + empty + b, "a\r\r\nb": a + empty + b,
		"\xff\xfea\x00\n\x00b\x00": a + b, "a\xe9\x00": "{'line':'a\xe9\\u0000'}",
	} {
		cases[fmt.Sprintf("%q", content)] = formattest.Case{Content: content, Want: want}
	}
	cases["joined"] = formattest.Case{
		Content: " x\n1 a\n at b\n at c\n2 d\n3 e\n at f", Options: format.Options{RecordStart: `^\d`},
		Want: `{'line':' x'} {'line':'1 a\n at b\n at c'} {'line':'2 d'} {'line':'3 e\n at f'}`,
	}
	formattest.Check(t, "a.log", cases)
}
