package main

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func helpOf(flags *flag.FlagSet) string {
	var help strings.Builder
	flags.SetOutput(&help)
	flags.PrintDefaults()
	return help.String()
}

func TestFlagsAreReadFromTheHelp(t *testing.T) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.String("address", ":9443", "Where (if at all) it listens.")
	flags.Bool("elect", true, "Elect a leader.")
	flags.Bool("q", false, "Say nothing.")
	flags.Duration("wait", time.Minute, "The default is $WAIT.")

	rows, err := flagRows(helpOf(flags))
	if err != nil {
		t.Fatal(err)
	}
	want := [][]string{
		{"`--address`", "string", "`:9443`", "Where (if at all) it listens."},
		{"`--elect`", "bool", "`true`", "Elect a leader."},
		{"`-q`", "bool", "", "Say nothing."},
		{"`--wait`", "duration", "`1m0s`", `The default is \$WAIT.`},
	}
	if diff := cmp.Diff(want, rows); diff != "" {
		t.Error(diff)
	}

	flags.Int("long", 0, "One line.\nAnother.")
	if _, err := flagRows(helpOf(flags)); err == nil {
		t.Error("a usage of two lines was cut short with no error")
	}
}

func TestOnlyThePartIsReplaced(t *testing.T) {
	const start, end = "<!-- start of a: make generate writes this from the code -->\n", "<!-- end of a -->\n"
	got, err := replacePart("before\n"+start+"old\n"+end+"after\n", "a", "new\n")
	if want := "before\n" + start + "\nnew\n" + end + "after\n"; err != nil || got != want {
		t.Errorf("got %q and the error %v, want %q", got, err, want)
	}
	for _, page := range []string{"", start, end, end + start} {
		if _, err := replacePart(page, "a", "new\n"); err == nil {
			t.Errorf("the page %q was accepted", page)
		}
	}
}
