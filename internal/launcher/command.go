package launcher

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/launcher/process"
	"github.com/signet-k8s/signet/internal/launcher/proxy"
)

const selectorPlaceholder, kubeconfigPlaceholder = "{selector}", "{kubeconfig}"

// Command is the child's program and arguments.
type Command []string

// Check returns why the command cannot be launched.
func (c Command) Check() error {
	if len(c) == 0 {
		return errors.New("there is no command: give the controller and its arguments after --")
	}
	if _, err := exec.LookPath(c[0]); err != nil {
		return fmt.Errorf("cannot run the command: %w", err)
	}
	return nil
}

func hasSelector(text string) bool { return strings.Contains(text, selectorPlaceholder) }

// hasSelectorArgument reports whether the child is sure to select its share itself. A variable may have the placeholder
// by chance, so the proxy goes on filtering for that.
func (c Command) hasSelectorArgument() bool { return slices.ContainsFunc(c[1:], hasSelector) }

// TakesSelector reports whether the child is given its share when it starts.
func (c Command) TakesSelector() bool {
	return c.hasSelectorArgument() || slices.ContainsFunc(os.Environ(), hasSelector)
}

// on returns the command for a share, which must not be empty.
//
// Its selector has "in" even under whenUnowned: Share. The child has one selector for all of its kinds,
// and "notin" would give an object that is not stamped yet to every child.
func (c Command) on(ring string, share v1alpha1.PartitionSet, kubeconfig string) process.Command {
	selector := proxy.Selector(ring, share) + ",!" + v1alpha1.DrainLabel(ring)
	fill := strings.NewReplacer(selectorPlaceholder, selector, kubeconfigPlaceholder, kubeconfig)
	command := process.Command{Args: []string{c[0]}}
	for _, arg := range c[1:] {
		command.Args = append(command.Args, fill.Replace(arg))
	}
	for _, variable := range os.Environ() {
		command.Env = append(command.Env, fill.Replace(variable))
	}
	command.Env = append(command.Env, clientcmd.RecommendedConfigPathEnvVar+"="+kubeconfig)
	return command
}

// commandFor returns the command that leads a child to a Session. release must be called once the child has ended.
func (o Options) commandFor(
	session *proxy.Session, share v1alpha1.PartitionSet,
) (_ process.Command, release func(), _ error) {
	if o.ServiceAccountDir != "" {
		for name, content := range session.ServiceAccountFiles(o.Namespace) {
			if err := os.WriteFile(filepath.Join(o.ServiceAccountDir, name), content, 0o600); err != nil {
				return process.Command{}, nil, err
			}
		}
	}
	kubeconfig, err := session.Kubeconfig(o.Namespace)
	if err != nil {
		return process.Command{}, nil, err
	}
	path, release, err := process.MemoryFile(kubeconfig)
	if err != nil {
		return process.Command{}, nil, err
	}
	command := o.Command.on(o.Member.Ring, share, path)
	// A child with a selector is safe without the proxy, and may know only the in-cluster configuration.
	if !o.Command.TakesSelector() || o.ServiceAccountDir != "" {
		command.Env = append(command.Env, session.Environment()...)
	}
	return command, release, nil
}
