package display

import "testing"

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"plain 'é' 日本 \\ ─":   "plain 'é' 日本 \\ ─",
		"a\nb\tc\r":           `a\nb\tc\r`,
		"\x1b[0m\x7f\u009b":   `\x1b[0m\x7f\u009b`,
		"\u202eabc\u2028\x9b": `\u202eabc\u2028` + "\ufffd",
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestTableAlignsEscapedCellsAndColoursOnlyWhenAsked(t *testing.T) {
	for colour, want := range map[bool]string{
		false: "  a\\n  1\n  █    22\n",
		true:  "\x1b[31m  a\\n  1\x1b[0m\n  █    22\n",
	} {
		page := &Page{Colour: colour}
		page.Table(Cells(Bad, "a\n", 1), Cells(Plain, "█", 22))
		if got := page.String(); got != want {
			t.Errorf("with Colour %t: %q, want %q", colour, got, want)
		}
	}
}

func TestBarShowsTheSmallestShare(t *testing.T) {
	if Bar(1, 1024) == Bar(0, 1024) || Bar(0, 0) != Bar(0, 1024) {
		t.Errorf("one of 1024 is %s, none is %s, and none of none is %s", Bar(1, 1024), Bar(0, 1024), Bar(0, 0))
	}
}
