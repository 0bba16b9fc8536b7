//go:build bench

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/signet-k8s/signet/test/testbed"
)

func main() {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	// The members and the baseline webhooks are this program again, so that each has a process to measure.
	switch role := strings.Join(os.Args[1:min(2, len(os.Args))], ""); role {
	case "member":
		err = runMember(ctx, os.Args[2:])
	case "worker":
		err = runWorker(ctx, os.Args[2:])
	case "plain":
		err = runPlain(ctx, os.Args[2:])
	case "tenants":
		err = runTenantWorker(ctx, os.Args[2], os.Args[3] == "true")
	case "webhook":
		err = runBaselineWebhook(ctx, os.Args[2], os.Args[3], os.Args[4])
	default:
		err = run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

type benchCase struct {
	name    string
	results *results
	run     func(*bench)
}

func run(ctx context.Context) error {
	roots := flag.Int("roots", 10_000, "The usual size: roots, each with one dependent.")
	editRoots := flag.Int("edit-roots", 3000, "The roots of the case edits.")
	launcherRoots := flag.Int("launcher-roots", 1000, "The roots of the case launcher, while it times edits.")
	cases := flag.String("cases", "admission,usual,reads,families,edits,launcher,placement",
		"Any of admission, usual, reads, families, edits, launcher and placement, and at ten times the size, large "+
			"(which needs usual) and edits-large.")
	docs := flag.String("docs", "",
		"A folder whose performance.md and chart get the results. A table or chart none of whose cases ran is left alone.")
	profiles := flag.String("profiles", "", "A folder for pprof profiles. Taking them disturbs the figures a little.")
	flag.Parse()
	if min(*roots, *editRoots, *launcherRoots) < rootsPerDependent {
		return fmt.Errorf("-roots, -edit-roots and -launcher-roots must be at least %d", rootsPerDependent)
	}
	if *profiles != "" {
		if err := os.MkdirAll(*profiles, 0o755); err != nil {
			return err
		}
	}

	general, families := &results{marker: "results"}, &results{marker: "families"}
	edits, largeEdits := &results{marker: "edits"}, &results{marker: "edits-large"}
	placement, reads := &results{marker: "placement"}, &results{marker: "reads"}
	launcher := &results{marker: "launcher"}
	var usualMemory serverMemory
	all := []benchCase{
		{"admission", general, (*bench).admission},
		{"usual", general, func(b *bench) { usualMemory = b.atSize(size{"usual", "", *roots, time.Second / 2, nil}) }},
		{"large", general, func(b *bench) {
			b.atSize(size{"large", ", ten times the size", 10 * *roots, 3 * time.Second, &usualMemory})
		}},
		{"reads", reads, func(b *bench) { b.reads(*roots) }},
		{"families", families, (*bench).families},
		{"edits", edits, func(b *bench) { b.editsAndCrashes(*editRoots) }},
		{"launcher", launcher, func(b *bench) { b.launcherMoves(*launcherRoots) }},
		{"launcher", launcher, func(b *bench) { b.launcherCosts(*roots) }},
		{"placement", placement, (*bench).placement},
		{"edits-large", largeEdits, func(b *bench) { b.editsAndCrashes(10 * *editRoots) }},
	}
	chosen := strings.Split(*cases, ",")
	for _, name := range chosen {
		if !slices.ContainsFunc(all, func(c benchCase) bool { return c.name == name }) {
			return fmt.Errorf("-cases: there is no case %q; -h lists them", name)
		}
	}
	for _, c := range all {
		if slices.Contains(chosen, c.name) {
			if err := (&bench{ctx: ctx, results: c.results, profiles: *profiles}).onNewCluster(c.run); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	var errs []error
	for _, r := range []*results{general, reads, families, edits, largeEdits, launcher, placement} {
		if len(r.rows) == 0 {
			continue
		}
		fmt.Print("\n", r.table())
		if *docs != "" {
			errs = append(errs, r.publish(*docs))
		}
	}
	return errors.Join(errs...)
}

// bench is one cluster, and where its results go.
type bench struct {
	*testbed.Cluster
	*results
	ctx      context.Context
	profiles string
}

// failure unwinds a case, whose every step depends on the last.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (b *bench) onNewCluster(run func(*bench)) (err error) {
	b.Cluster, err = testbed.Start(b.ctx, testbed.Options{})
	if err != nil {
		return err
	}
	defer func() {
		cause := recover()
		err = b.Stop()
		if failed, ok := cause.(failure); ok {
			err = errors.Join(failed.error, err)
		} else if cause != nil {
			panic(cause)
		}
	}()
	run(b)
	return nil
}
