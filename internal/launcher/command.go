package launcher

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

const placeholder = "{selector}"

// Command is the child's program and arguments.
type Command []string

// Check returns why the command cannot be launched.
func (c Command) Check() error {
	if len(c) == 0 {
		return errors.New("there is no command: give the controller and its arguments after --")
	}
	if !slices.ContainsFunc(c[1:], func(arg string) bool { return strings.Contains(arg, placeholder) }) {
		return fmt.Errorf("no argument of %s has %s, so every replica would work on every object", c[0], placeholder)
	}
	if _, err := exec.LookPath(c[0]); err != nil {
		return fmt.Errorf("cannot run the command: %w", err)
	}
	return nil
}

// on returns the command for a share, which must not be empty.
//
// It selects with "in" even under whenUnowned: Share. The child has one selector for all of its kinds,
// and "notin" would give an object that is not stamped yet to every child.
func (c Command) on(ring string, share v1alpha1.PartitionSet) []string {
	var partitions []string
	for p := range share.All() {
		partitions = append(partitions, strconv.Itoa(p))
	}
	selector := fmt.Sprintf("%s in (%s),!%s", v1alpha1.PartitionLabel(ring), strings.Join(partitions, ","),
		v1alpha1.DrainLabel(ring))
	command := []string{c[0]}
	for _, arg := range c[1:] {
		command = append(command, strings.ReplaceAll(arg, placeholder, selector))
	}
	return command
}
