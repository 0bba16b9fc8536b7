// Package pick takes some fields out of a JSON object without decoding the others. Decoded, an object of many small
// fields takes over ten times the size of its JSON.
package pick

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Fields says what to keep of an object: under each name, what to keep of that field. Nil keeps all of it.
type Fields map[string]Fields

// With returns f with all that is below a path added. It may change f.
func (f Fields) With(path ...string) Fields {
	if f == nil || len(path) == 0 {
		return nil
	}
	below, known := f[path[0]]
	if !known {
		below = Fields{}
	}
	f[path[0]] = below.With(path[1:]...)
	return f
}

// From returns a copy of some JSON with only those fields. A list or a scalar on the way to a field is kept whole, so
// that a reader finds at each path what it would have found before.
func (f Fields) From(json string) []byte { return f.appendFrom(nil, gjson.Parse(json)) }

func (f Fields) appendFrom(out []byte, value gjson.Result) []byte {
	if f == nil || !value.IsObject() {
		return append(out, value.Raw...)
	}
	out = append(out, '{')
	start := len(out)
	value.ForEach(func(name, field gjson.Result) bool {
		below, wanted := f[name.Str]
		if !wanted {
			return true
		}
		if len(out) > start {
			out = append(out, ',')
		}
		out = below.appendFrom(append(append(out, name.Raw...), ':'), field)
		return true
	})
	return append(out, '}')
}

// The smallest map[string]any has room for eight entries. Each further value takes an interface, what that points to,
// and in a map its name.
const (
	bytesPerMap   = 336
	bytesPerList  = 24
	bytesPerValue = 48
)

// DecodedBytes estimates the memory that some JSON takes as maps and slices. Punctuation in strings makes it too high.
func DecodedBytes(json []byte) int {
	count := func(mark string) int { return bytes.Count(json, []byte(mark)) }
	return len(json) + bytesPerMap*count("{") + bytesPerList*count("[") + bytesPerValue*count(",")
}
