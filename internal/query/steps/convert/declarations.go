// Package convert gives fields their types. It reads what --types declares, converts values
// to a type, and finds the types of the fields in a sample of records.
package convert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/types"
)

// A Field is a field of a schema.
type Field struct {
	Name string
	Type types.Type
	// Aliases are other names that the field has in some files.
	Aliases []string
}

// Declarations are what --types says.
type Declarations struct {
	// Auto gives inferred types to the columns of cells that have no other.
	Auto bool
	// Fields may be named by paths, such as user.id.
	Fields []types.Field
}

var (
	compoundType = regexp.MustCompile(`(?i):\s*(decimal\s*\(|(list|map|struct)\s*<)`)
	quotedOrMark = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[<>(),]`)
)

// ParseDeclarations reads a list such as 'auto, id:int, price:decimal(10,2)'. Of two types
// for one field, the last applies.
func ParseDeclarations(source string) (d Declarations, err error) {
	for more := source != ""; more; {
		colon, end := firstItem(source)
		item := source[:end]
		source, more = strings.CutPrefix(source[end:], ",")
		if strings.EqualFold(strings.TrimSpace(item), "auto") {
			if d.Fields != nil {
				return d, errors.New("auto must come first, and then the types that override it")
			}
			d.Auto = true
			continue
		}
		name := strings.TrimSpace(item[:max(colon, 0)])
		if name == "" {
			return d, fmt.Errorf("%q is not NAME:TYPE, such as id:int", item)
		}
		declared, err := types.Parse(item[colon+1:])
		if err != nil {
			return d, fmt.Errorf("%q is not NAME:TYPE: %w", item, err)
		}
		d.Fields = slices.DeleteFunc(d.Fields, func(f types.Field) bool { return f.Name == name })
		d.Fields = append(d.Fields, types.Field{Name: name, Type: declared})
	}
	return d, nil
}

// firstItem returns where the first NAME:TYPE of a list ends, and the colon before its type,
// or -1. A name may hold colons and brackets, and a type may hold commas.
func firstItem(list string) (colon, end int) {
	item, _, _ := strings.Cut(list, ",")
	compound := compoundType.FindStringIndex(item)
	if compound == nil {
		return strings.LastIndexByte(item, ':'), len(item)
	}
	colon, depth := compound[0], 0
	for _, match := range quotedOrMark.FindAllStringIndex(list[colon:], -1) {
		switch at := colon + match[0]; list[at] {
		case '<', '(':
			depth++
		case '>', ')':
			depth--
		case ',':
			if depth <= 0 {
				return colon, at
			}
		}
	}
	return colon, len(list)
}
