package cli

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/signet-k8s/signet/internal/plugin/display"
)

// format is the value of -o. The zero value is text for people.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "string" }

func (f *format) Set(value string) error {
	*f = format(value)
	if *f != formatJSON && *f != formatYAML {
		return errors.New("must be json or yaml")
	}
	return nil
}

func (f *format) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "Output format: json or yaml.")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)},
		cobra.ShellCompDirectiveNoFileComp))
}

// report is a command's result. Its JSON form is part of the plugin's interface.
type report interface{ Print(*display.Page) }

func (p *plugin) print(f format, r report) error {
	switch f {
	case formatJSON:
		return p.write(display.JSON(r))
	case formatYAML:
		return p.write(display.YAML(r))
	}
	page := &display.Page{Colour: printers.AllowsColorOutput(p.Out)} // AllowsColorOutput honours NO_COLOR and TERM=dumb.
	r.Print(page)
	return p.write([]byte(page.String()), nil)
}

// write prints the result of an encoder, or returns its error.
func (p *plugin) write(data []byte, err error) error {
	p.progress.Clear()
	if err == nil {
		_, err = p.Out.Write(data)
	}
	return err
}

func (p *plugin) warnf(format string, args ...any) {
	p.progress.Done("Warning: "+format, args...)
}

func canRedraw(out io.Writer) bool { return printers.IsTerminal(out) && os.Getenv("TERM") != "dumb" }
