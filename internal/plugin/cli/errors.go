package cli

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// exitStatus is an error that sets the exit status and prints no message.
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

// withNextStep returns an error's message. For connection and permission errors, it adds what to do.
func withNextStep(err error) string {
	if request, ok := errors.AsType[*url.Error](err); ok {
		host := request.URL
		if parsed, err := url.Parse(host); err == nil {
			host = parsed.Host
		}
		return fmt.Sprintf(
			"cannot reach the cluster at %s: %v\nCheck that it is running, and that --context and --kubeconfig name the "+
				"right one.", host, request.Err,
		)
	}
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("%v\nThe cluster refused your credentials. Log in again, or check --context.", err)
	case apierrors.IsForbidden(err):
		return fmt.Sprintf("%v\nAsk for that right, or use a --context that has it. kubectl auth can-i --list shows yours.",
			err)
	default:
		return err.Error()
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help' for examples", err, cmd.CommandPath())
}
