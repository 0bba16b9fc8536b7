package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMessages(t *testing.T) {
	items := []string{"a", "b", "c"}
	for _, c := range []struct{ got, want string }{
		{Truncate("abc", 2), "ab"},
		{Truncate("a\xffb", 3), "ab"},
		{Clip("abc", 3), "abc"},
		{Clip("abcd", 3), "abc..."},
		{Clip("日本語", 7), "日本..."},
		{ClipLine(" a\r\n\tb\x1b[0m\u202e ", 20), "a b?[0m?"},
		{ClipLine("a\n\n\nbcd", 3), "a b..."},
		{Count(0, "object"), "0 objects"},
		{Count(1, "object"), "1 object"},
		{Enumerate(nil, 2), ""},
		{Enumerate(items, 3), "a, b, c"},
		{Enumerate(items, 2), "a, b and 1 more"},
		{EnumerateClauses(items, 2), "a; b; and 1 more"},
		{Join(items, 7), "a, b, c and 4 more"},
		{JoinClauses(items, 3), "a; b; c"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestNoLimitCutsARune(t *testing.T) {
	const whole = "aé日😀\ufffdz"
	for limit := range len(whole) + 2 {
		got := Truncate(whole, limit)
		lost := min(limit, len(whole)) - len(got)
		if !utf8.ValidString(got) || !strings.HasPrefix(whole, got) || lost < 0 || lost >= utf8.UTFMax {
			t.Errorf("Truncate(%q, %d) = %q", whole, limit, got)
		}
	}
}
