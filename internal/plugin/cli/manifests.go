package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/manifest"
)

// manifestFlags are -f, -R and -k.
type manifestFlags struct{ ringFiles }

func (f *manifestFlags) addFlags(cmd *cobra.Command, kustomizeUsage string) {
	f.ringFiles.addFlags(cmd)
	cmd.Flags().StringVarP(&f.Kustomize, "kustomize", "k", "", kustomizeUsage)
	completeFlag(cmd, "kustomize", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

// read returns the Rings of -f, or else of -k, and all the documents that they came among.
func (f *manifestFlags) read(cmd *cobra.Command) ([]manifest.Ring, []manifest.Document, error) {
	// An unset shell variable should not turn a look at files into a look at the cluster.
	if cmd.Flags().Changed("kustomize") && (f.Kustomize == "" || f.Kustomize == "-") {
		return nil, nil, usageError(cmd, errors.New("-k needs a folder"))
	}
	if len(f.paths) == 0 && f.Kustomize != "" {
		f.paths = []string{f.Kustomize}
	}
	return f.ringFiles.read(cmd)
}

func (p *plugin) warnOfFiles(f *manifestFlags) {
	for _, warning := range f.Warnings() {
		p.warnf("%s", warning)
	}
}
