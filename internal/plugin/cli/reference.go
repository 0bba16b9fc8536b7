package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// Commands returns the tree of commands for the generated reference to read. It has no streams, so it cannot be run.
func Commands() *cobra.Command {
	p := &plugin{config: genericclioptions.NewConfigFlags(true)}
	return p.rootCommand("")
}
