// Package cli holds the plugin's commands and flags.
package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/signet-k8s/signet/internal/version"
)

// Run runs a command line and returns the exit status.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := &cobra.Command{Use: "kubectl-signet"}
	genericclioptions.NewConfigFlags(true).AddFlags(root.PersistentFlags())
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the plugin's version", Run: func(*cobra.Command, []string) {
		fmt.Fprintln(streams.Out, "kubectl-signet", version.String())
	}})
	root.SetArgs(args[1:])
	if root.ExecuteContext(ctx) != nil {
		return 1
	}
	return 0
}
