package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/signet-k8s/signet/internal/plugin/cleanup"
	"github.com/signet-k8s/signet/internal/plugin/display"
)

type cleanupOptions struct {
	all, yes bool
	dryRun   dryRun
	output   format
}

// dryRun is a boolean that also takes kubectl's spellings.
type dryRun bool

func (d *dryRun) String() string { return fmt.Sprint(bool(*d)) }
func (d *dryRun) Type() string   { return "bool" }

func (d *dryRun) Set(value string) error {
	*d = value == "true" || value == "client"
	if !*d && value != "false" && value != "none" {
		return errors.New("must be given alone, or be client or none")
	}
	return nil
}

func (p *plugin) cleanupCommand() *cobra.Command {
	var o cleanupOptions
	cmd := &cobra.Command{
		Use:   "cleanup (RING | --all)",
		Short: "Remove a Ring, its webhook and its stamps, with or without the server",
		Long: `Remove a Ring, its webhook configuration, and Signet's labels, owner references, finalizer and
condition from every object. Other writers' references, creators, Named shard labels and operators'
finalizers stay.

It needs no server. If the Ring or its CRD is gone, and with --all, it searches every resource.
If it is interrupted, run it again.`,
		Example: `  # See what would be removed
  kubectl signet cleanup shop --dry-run

  # Remove every Ring and stamp, without being asked
  kubectl signet cleanup --all --yes`,
		Args:              argsBetween(0, 1, "cleanup takes one Ring, or --all"),
		ValidArgsFunction: p.completeRings,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.all == (len(args) == 1) {
				return usageError(cmd, errors.New("name a Ring or give --all, but not both"))
			}
			if *p.config.Namespace != "" {
				return usageError(cmd, errors.New("cleanup covers every namespace, so it does not take -n"))
			}
			ring, err := ringArgument(args)
			if err != nil {
				return err
			}
			return p.cleanup(cmd.Context(), ring, o)
		},
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "Remove every Ring, and whatever Rings that are gone have left.")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask first.")
	cmd.Flags().VarPF(&o.dryRun, "dry-run", "", "Only show what would be removed.").NoOptDefVal = "true"
	o.output.addFlag(cmd)
	return cmd
}

func (p *plugin) cleanup(ctx context.Context, ring string, o cleanupOptions) error {
	c, err := p.connect(ctx)
	if err != nil {
		return err
	}
	job, err := cleanup.Prepare(ctx, c, ring, p.progress)
	if err != nil {
		return err
	}
	if err := p.print(o.output, job.Inventory); err != nil {
		return err
	}
	if o.dryRun {
		p.progress.Done("Dry run: nothing was changed.")
	}
	if bool(o.dryRun) || job.IsEmpty() {
		return job.Incomplete()
	}
	if !o.yes {
		if err := p.confirm(ctx, "Remove this from the cluster at "+c.Host+"?"); err != nil {
			return err
		}
	}
	err = job.Run(ctx)
	if err == nil {
		p.progress.Done("Done.")
	} else if ctx.Err() != nil {
		p.progress.Done("The cleanup is not finished. Run the same command again to go on.")
	}
	return err
}

func (p *plugin) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(p.ErrOut, "\n%s [y/N] ", display.Escape(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(p.In).ReadString('\n') // A failed read counts as "no".
		answers <- line
	}()
	var answer string
	select {
	case <-ctx.Done():
	case answer = <-answers:
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(p.ErrOut)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was changed. Answer y, or give --yes")
	}
	return nil
}
