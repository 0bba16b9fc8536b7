package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/manifest"
)

func (p *plugin) addServerNamespaceFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.serverNamespace, "server-namespace", "",
		"The Signet server's namespace, which is never in scope. The default is read from its webhooks or its Lease, or "+
			"else is "+cluster.DefaultServerNamespace+".")
	completeFlag(cmd, "server-namespace", p.completeNamespaces)
}

func argsBetween(least, most int, message string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, errors.New(message))
		}
		return nil
	}
}

// ringArgument returns the name in the first argument, if any. It takes what kubectl get -o name prints.
func ringArgument(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	name := args[0]
	if kind, rest, ok := strings.Cut(name, "/"); ok &&
		slices.Contains([]string{"ring", "rings"}, strings.TrimSuffix(kind, "."+v1alpha1.Domain)) {
		name = rest
	}
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf(
			"%q cannot be a Ring's name, which has lower-case letters, digits and hyphens. See kubectl get rings", name,
		)
	}
	return name, nil
}

// manifestFlags are -f, -R and -k, which say where to read Rings from.
type manifestFlags struct {
	manifest.Reader
	paths []string
}

func (f *manifestFlags) addFlags(cmd *cobra.Command, kustomizeUsage string) {
	cmd.Flags().StringSliceVarP(&f.paths, "filename", "f", nil,
		"A file, folder or URL that holds the Ring, or - for standard input. May be repeated.")
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Read the folders within a folder too.")
	cmd.Flags().StringVarP(&f.Kustomize, "kustomize", "k", "", kustomizeUsage)
	completeFlag(cmd, "filename", completeManifests)
	completeFlag(cmd, "kustomize", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

// read returns the Rings of -f, or else of -k, and all the documents that were read with them.
func (f *manifestFlags) read(cmd *cobra.Command) ([]manifest.Ring, []manifest.Document, error) {
	switch {
	case cmd.Flags().Changed("kustomize") && (f.Kustomize == "" || f.Kustomize == "-"):
		// If an empty -k were ignored, an unset shell variable would make plan read the cluster instead of files.
		return nil, nil, usageError(cmd, errors.New("-k needs a folder"))
	case len(f.paths) == 0 && f.Kustomize == "":
		return nil, nil, usageError(cmd, errors.New("give the Ring's file with -f"))
	case len(f.paths) == 0:
		f.paths = []string{f.Kustomize}
	}
	documents, err := f.Read(f.paths)
	if err != nil {
		return nil, nil, err
	}
	rings, err := manifest.Rings(cmd.Context(), documents)
	return rings, documents, err
}
