package exact

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/base/varint"
)

// ReaderOf returns what reads values that were stored with a shape that Describe gave. Structs
// within T may have gained fields, which stay zero, or lost some. Any other change is an error.
func ReaderOf[T any](stored string) (func(data []byte, value *T) (rest []byte, err error), error) {
	now, err := Describe[T]()
	if err != nil || now == stored {
		return Read[T], err
	}
	was := parseShape(stored)
	if err := was.canBecome(parseShape(now), map[[2]*shape]bool{}); err != nil {
		return nil, err
	}
	return func(data []byte, value *T) ([]byte, error) {
		d := decoder{Reader: varint.Reader{Rest: data}}
		d.evolved(was, reflect.ValueOf(value).Elem())
		return d.result()
	}, nil
}

// A shape is a parsed description of a type.
type shape struct {
	// head is *, [], [N], map[KEY], { for a struct, or the name of a type that has no parts.
	head string
	// parts are the fields of a struct, or else a map's key and the element.
	parts []*shape
	names []string
}

func parseShape(text string) *shape {
	p := shapeParser{rest: text}
	return p.parse(nil)
}

type shapeParser struct{ rest string }

func (p *shapeParser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// word reads up to the end of a field or of a map's key. The name of a generic type has brackets.
func (p *shapeParser) word() string {
	end, depth := 0, 0
	for ; end < len(p.rest) && (depth > 0 || !strings.ContainsRune(";}] ", rune(p.rest[end]))); end++ {
		depth += strings.Count(p.rest[end:end+1], "[") - strings.Count(p.rest[end:end+1], "]")
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

func (p *shapeParser) parse(within []*shape) *shape {
	s, start := new(shape), p.rest
	if p.skip("^") {
		up, _ := strconv.Atoi(p.word())
		if up < 1 || up > len(within) {
			return s
		}
		return within[len(within)-up]
	}
	within = append(slices.Clip(within), s)
	switch {
	case p.skip("{"):
		s.head = "{"
		for more := !strings.HasPrefix(p.rest, "}"); more; more = p.skip("; ") {
			s.names = append(s.names, p.word())
			p.skip(" ")
			s.parts = append(s.parts, p.parse(within))
		}
		p.skip("}")
		return s
	case p.skip("map["):
		s.parts = append(s.parts, p.parse(within))
		p.skip("]")
	case p.skip("["):
		p.word()
		p.skip("]")
	case !p.skip("*"):
		s.head = p.word()
		return s
	}
	s.head = start[:len(start)-len(p.rest)]
	s.parts = append(s.parts, p.parse(within))
	return s
}

func (s *shape) element() *shape { return s.parts[len(s.parts)-1] }

// canBecome returns why values of this shape cannot be read as those of another.
func (s *shape) canBecome(now *shape, checked map[[2]*shape]bool) error {
	switch pair := [2]*shape{s, now}; {
	case checked[pair]:
		return nil
	case s.head != now.head:
		return fmt.Errorf("a value has changed its type from %s to %s", s.head, now.head)
	default:
		checked[pair] = true
	}
	if s.head != "{" && len(s.parts) > 0 {
		return s.element().canBecome(now.element(), checked)
	}
	kept := 0
	for i, name := range s.names {
		if j := slices.Index(now.names, name); j >= 0 {
			if err := s.parts[i].canBecome(now.parts[j], checked); err != nil {
				return fmt.Errorf("field %s: %w", name, err)
			}
			kept++
			continue
		}
		for j, gained := range now.names {
			if !slices.Contains(s.names, gained) && s.parts[i].head == now.parts[j].head {
				return fmt.Errorf("field %s may have been renamed to %s, which would lose its values", name, gained)
			}
		}
	}
	if kept == 0 && len(s.names) > 0 {
		return fmt.Errorf("none of the fields %v is left", s.names)
	}
	return nil
}

// evolved reads a value that was stored with a shape. If v is the zero Value, it only skips it.
func (d *decoder) evolved(s *shape, v reflect.Value) {
	switch {
	case d.Damaged || d.err != nil:
	case s.head == "{":
		for i, name := range s.names {
			d.evolved(s.parts[i], ownField(v, name))
		}
	case len(s.parts) == 0 && v.IsValid():
		d.value(v)
	case len(s.parts) == 0:
		d.skipScalar(s.head)
	case s.head[0] == '[' && s.head != "[]":
		for i, n := 0, int(d.Uint()); i < n && !d.Damaged; i++ {
			d.evolved(s.element(), part(v, func() reflect.Value { return v.Index(i) }))
		}
	case !d.present():
	case s.head == "*":
		d.evolved(s.element(), part(v, func() reflect.Value {
			v.Set(reflect.New(v.Type().Elem()))
			return v.Elem()
		}))
	case s.head == "[]":
		d.evolvedSlice(s.element(), v)
	default:
		d.evolvedMap(s, v)
	}
}

// part returns the part of v that get gives, or the zero Value if v is that.
func part(v reflect.Value, get func() reflect.Value) reflect.Value {
	if !v.IsValid() {
		return v
	}
	return get()
}

// ownField returns a struct's field, but none that an embedded struct promotes.
func ownField(v reflect.Value, name string) reflect.Value {
	if v.IsValid() {
		if field, ok := v.Type().FieldByName(name); ok && len(field.Index) == 1 {
			return v.Field(field.Index[0])
		}
	}
	return reflect.Value{}
}

func (d *decoder) evolvedSlice(element *shape, v reflect.Value) {
	if element.head == "uint8" {
		if data := d.Bytes(); v.IsValid() {
			v.SetBytes(append([]byte{}, data...))
		}
		return
	}
	if v.IsValid() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	for n := d.Uint(); n > 0 && !d.Damaged && d.err == nil; n-- {
		d.evolved(element, part(v, func() reflect.Value {
			v.Grow(1)
			v.SetLen(v.Len() + 1)
			return v.Index(v.Len() - 1)
		}))
	}
}

func (d *decoder) evolvedMap(s *shape, v reflect.Value) {
	if v.IsValid() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for n := d.Uint(); n > 0 && !d.Damaged && d.err == nil; n-- {
		key := part(v, func() reflect.Value { return reflect.New(v.Type().Key()).Elem() })
		element := part(v, func() reflect.Value { return reflect.New(v.Type().Elem()).Elem() })
		d.evolved(s.parts[0], key)
		d.evolved(s.element(), element)
		if v.IsValid() {
			v.SetMapIndex(key, element)
		}
	}
}

func (d *decoder) skipScalar(name string) {
	switch {
	case name == "string" || strings.Contains(name, "."): // a type with its own methods
		d.Bytes()
	case strings.HasPrefix(name, "float"):
		d.float()
	case strings.HasPrefix(name, "complex"):
		d.float()
		d.float()
	default:
		d.Uint()
	}
}
