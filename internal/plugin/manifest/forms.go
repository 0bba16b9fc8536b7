package manifest

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// toText returns UTF-8. The builder has no UTF-32, nor UTF-16 without a mark, and it would drop the
// documents that follow a lone CR or a mark in mid-file, which files joined by cat have.
func toText(data []byte) ([]byte, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	for _, lineEnd := range []string{"\r\n", "\r", "\n\ufeff"} {
		data = bytes.ReplaceAll(data, []byte(lineEnd), []byte("\n"))
	}
	return data, err
}

// encodingOf goes by the byte-order mark, or else by where the first character, which is ASCII, has
// its zero bytes.
func encodingOf(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00") || starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case starts("\xfe\xff") || starts("\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case starts("\xff\xfe") || (len(data) > 1 && data[1] == 0):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	default:
		return unicode.UTF8BOM
	}
}

// rewrites turn valid YAML that the builder refuses into YAML that it reads.
var rewrites = []struct {
	pattern *regexp.Regexp
	with    string
}{
	// A version directive.
	{regexp.MustCompile(`(?m)^%YAML .*`), ""},
	// A document that starts on its separator's line.
	{regexp.MustCompile(`(?m)^---[ \t]+([^#\s])`), "---\n$1"},
	// A bare list of objects, as jq and yq print for .items.
	{regexp.MustCompile(`(?m)((?:\A|^---.*\n)(?: *(?:#.*)?\n)*)(?:( *-\s)| *(\[))`), "${1}apiVersion: v1\nkind: List\nitems: $3\n$2"},
}

func rewriteYAML(text []byte) []byte {
	for _, rewrite := range rewrites {
		text = rewrite.pattern.ReplaceAll(text, []byte(rewrite.with))
	}
	return text
}
