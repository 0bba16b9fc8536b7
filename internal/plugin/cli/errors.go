package cli

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// exitStatus ends the program with no message.
type exitStatus int

const (
	exitFailed      exitStatus = 1
	exitNoHolder    exitStatus = 2
	exitInNoRing    exitStatus = 3
	exitInterrupted exitStatus = 130
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

var errNoCluster = errors.New("no cluster is configured. Set KUBECONFIG, or give --kubeconfig or --context; " +
	"plan --objects FILE and rbac work without one")

// withRemedy words an error and, for the kinds that any command can meet, what to do about it.
func withRemedy(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		host := request.URL
		if parsed, err := url.Parse(host); err == nil {
			host = parsed.Host
		}
		return fmt.Sprintf("cannot reach the cluster at %s: %v\nCheck that it is running, and that --context and --kubeconfig name the right one.", host, request.Err)
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("%v\nThe cluster refused your credentials. Log in again, or check --context.", err)
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("%v\nAsk for that right, or use a --context that has it. kubectl auth can-i --list shows yours.", err)
	default:
		return err.Error()
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help' for examples", err, cmd.CommandPath())
}

func arguments(least, most int, otherwise string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, errors.New(otherwise))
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
	if kind, rest, ok := strings.Cut(name, "/"); ok && slices.Contains([]string{"ring", "rings"}, strings.TrimSuffix(kind, "."+v1alpha1.Domain)) {
		name = rest
	}
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Ring's name, which has lower-case letters, digits and hyphens. See kubectl get rings", name)
	}
	return name, nil
}
