// Package cli holds the plugin's commands and flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/plugin/progress"
)

// completer is the program that kubectl runs to complete this plugin's arguments.
const completer = "kubectl_complete-signet"

// Run runs a command line, which starts with the program's name, and returns the exit status.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	// The clients' logs are discarded, because they only repeat errors that are also returned.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	program, args := args[0], args[1:]
	if strings.TrimSuffix(filepath.Base(program), ".exe") == completer {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	p := &plugin{
		IOStreams: streams, config: genericclioptions.NewConfigFlags(true),
		progress: progress.New(streams.ErrOut, canRedraw(streams.ErrOut)),
	}
	root := p.rootCommand(version)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	p.progress.Stop()
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	if ctx.Err() != nil {
		fmt.Fprintln(streams.ErrOut, "Interrupted.")
		return int(exitInterrupted)
	}
	for line := range strings.SplitSeq("error: "+strings.TrimSpace(withNextStep(err)), "\n") {
		fmt.Fprintln(streams.ErrOut, display.Escape(strings.ReplaceAll(line, "\t", "  ")))
	}
	return int(exitFailed)
}

func (p *plugin) rootCommand(version string) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-signet",
		Short:         "See, preview and undo what Signet's Rings do",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl signet"},
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		Example: `  # Draft a Ring for an operator's resource
  kubectl signet suggest rabbitmqclusters > ring.yaml

  # Try a Ring before installing anything
  kubectl signet plan -f ring.yaml

  # See whether all is well, after an install or in an incident
  kubectl signet check

  # Find out why an object is not being reconciled
  kubectl signet explain deployment/storefront -n shop`,
	}
	// As the other programs print it. Cobra's own flag would also take -v, which kubectl users know as verbosity.
	root.Flags().Bool("version", false, "Print the version")
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetIn(p.In)
	root.SetOut(p.Out)
	root.SetErr(p.ErrOut)
	root.SetFlagErrorFunc(usageError)
	p.config.AddFlags(root.PersistentFlags())
	root.AddCommand(p.checkCommand(), p.statusCommand(), p.explainCommand(), p.suggestCommand(), p.planCommand(),
		p.rbacCommand(), p.cordonCommand(), p.uncordonCommand(), p.quarantineCommand(), p.releaseCommand(),
		p.cleanupCommand(), p.versionCommand(version))
	completeFlag(root, "context", p.completeContexts)
	completeFlag(root, "namespace", p.completeNamespaces)
	return root
}

type versionReport struct {
	Version    string `json:"version"`
	APIVersion string `json:"ringAPIVersion"`
	Platform   string `json:"platform"`
}

func (v versionReport) Print(page *display.Page) {
	page.Linef(display.Plain, "kubectl-signet %s (%s, %s)", v.Version, v.APIVersion, v.Platform)
}

func (p *plugin) versionCommand(version string) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version",
		Example: "  kubectl signet version -o json",
		Args:    argsBetween(0, 0, "version takes no arguments"),
		RunE: func(*cobra.Command, []string) error {
			return p.print(output, versionReport{version, v1alpha1.GroupVersion.String(), runtime.GOOS + "/" + runtime.GOARCH})
		},
	}
	output.addFlag(cmd)
	return cmd
}
