// Package text keeps messages short: it clips text, and names the first few items of a list.
package text

import (
	"strings"
	"unicode"
)

// Truncate returns valid UTF-8 of at most maxBytes, for a field that has a hard limit. It never cuts a rune.
func Truncate(s string, maxBytes int) string {
	return strings.ToValidUTF8(s[:min(len(s), maxBytes)], "")
}

// Clip truncates text that is longer than maxBytes, and adds "..." to show it.
func Clip(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	return Truncate(s, maxBytes) + "..."
}

// ClipLine clips untrusted text to one line with no control characters, so that it cannot forge a line of a message.
func ClipLine(s string, maxBytes int) string {
	line := strings.Join(strings.Fields(s), " ")
	return Clip(strings.Map(printable, line), maxBytes)
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return '?'
}
