package manifest

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// toText converts a file to UTF-8 with LF line ends. kubectl's builder cannot read UTF-32, or UTF-16 without a
// byte-order mark. It also drops the documents after a lone CR, or after a mark in mid-file, which cat leaves.
func toText(data []byte) ([]byte, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	for _, lineEnd := range []string{"\r\n", "\r", "\n\ufeff"} {
		data = bytes.ReplaceAll(data, []byte(lineEnd), []byte("\n"))
	}
	return data, err
}

// encodingOf detects the encoding from the byte-order mark, or else from the zero bytes of the first character, which
// is ASCII in any manifest.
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
