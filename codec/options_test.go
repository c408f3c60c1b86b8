package codec

import (
	"reflect"
	"testing"

	"github.com/streamer/streamer/internal/format"
)

func TestEveryOptionReachesTheDecoder(t *testing.T) {
	for field := range reflect.TypeFor[format.Options]().Fields() {
		if field.Name == "Format" {
			continue
		}
		var options Options
		value := reflect.ValueOf(&options).Elem().FieldByName(field.Name)
		switch value.Kind() {
		case reflect.String:
			value.SetString("x")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Int:
			value.SetInt(1)
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		default:
			t.Fatalf("Options lacks %s", field.Name)
		}
		if reflect.ValueOf(options.forFormat("")).FieldByName(field.Name).IsZero() {
			t.Errorf("%s is not passed on", field.Name)
		}
	}
}
