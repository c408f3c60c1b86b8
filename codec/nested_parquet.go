package codec

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// needsRespelling reports whether a nested column has parts that encoding/json cannot read
// as they are: times without a zone, and bytes.
func needsRespelling(t types.Type) bool {
	return t.Kind == types.Date || t.Kind == types.Bytes || t.Zoneless || t.Elem != nil && needsRespelling(*t.Elem) ||
		slices.ContainsFunc(t.Fields, func(f types.Field) bool { return needsRespelling(f.Type) })
}

// appendRespelled appends the JSON of a value whose type is have, spelled as encoding/json
// expects for a Go value whose type is want.
func (c *conversion) appendRespelled(dst []byte, text string, have, want types.Type) []byte {
	switch {
	case text[0] == '"' && want.Kind == types.Micros && (have.Kind == types.Date || have.Zoneless):
		written := c.arena.FromJSON(text)
		if clock := (record.Locale{}).Time(written); clock.Kind() == record.Time {
			return c.locale.Time(record.NewWallClock(clock.Micros()).WithText(written.Text())).AppendJSON(dst)
		}
	case text[0] == '"' && want.Kind == types.String && have.Kind == types.Bytes: // old writers store text so
		return jsonscan.AppendQuoted(dst, c.arena.FromJSON(text).BytesFromJSON().Text())
	case (text[0] == '[' || text[0] == '{') && want.Nested() && needsRespelling(have):
		return c.appendRespelledParts(dst, text, have, want)
	}
	return append(dst, text...)
}

func (c *conversion) appendRespelledParts(dst []byte, text string, have, want types.Type) []byte {
	node := c.arena.Node(record.NewJSON(text))
	node.Members = slices.Clone(node.Members) // the arena parses the parts next
	dst = append(dst, text[0])
	for i, member := range node.Members {
		if i > 0 {
			dst = append(dst, ',')
		}
		havePart, wantPart := have.Element(), want.Element()
		if text[0] == '{' {
			name := node.Name(member)
			dst = append(jsonscan.AppendQuoted(dst, name), ':')
			havePart = have.Member(name)
			if f := slices.IndexFunc(want.Fields, func(f types.Field) bool { return strings.EqualFold(f.Name, name) }); f >= 0 {
				wantPart = want.Fields[f].Type
			}
		}
		dst = c.appendRespelled(dst, node.Value(member), havePart, wantPart)
	}
	return append(dst, text[len(text)-1])
}
