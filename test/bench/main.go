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

// benchCase is one table. Each of its parts gets a new cluster.
type benchCase struct {
	name  string
	parts []func(*bench)
}

// sizes are the usual numbers of roots.
type sizes struct{ roots, editRoots, launcherRoots, shapeObjects int }

// usualCases take minutes each. The others are the same at a larger size.
const usualCases = "admission,usual,backfill,shapes,members,reads,families,edits,launcher,placement,plugin"

func (s sizes) cases() []benchCase {
	of := func(name string, parts ...func(*bench)) benchCase { return benchCase{name, parts} }
	return []benchCase{
		of("admission", (*bench).admission),
		of("usual", func(b *bench) { b.usual(s.roots) }),
		of("backfill", func(b *bench) { b.defaultBackfill(s.roots) }),
		of("shapes", shapeParts(s.shapeObjects)...),
		of("members", func(b *bench) { b.manyMembers(s.roots / 2) }),
		of("reads", func(b *bench) { b.reads(s.roots) }),
		of("families", (*bench).families),
		of("edits", func(b *bench) { b.editsAndCrashes(s.editRoots) }),
		of("launcher", func(b *bench) { b.launcherMoves(s.launcherRoots) }, func(b *bench) { b.launcherCosts(s.roots) }),
		of("placement", (*bench).placement),
		of("plugin", pluginParts(fewObjects, heavyObjects, flatFamilies(2*s.roots), deepFamilies(2*s.roots))...),
		of("plugin-large", pluginParts(flatFamilies(20*s.roots), deepFamilies(20*s.roots))...),
		of("large", func(b *bench) { b.largeHandovers(10 * s.roots) }),
		of("backfill-large", func(b *bench) { b.largeBackfill(10 * s.roots) }),
		of("edits-large", func(b *bench) { b.rolloutEdits(10 * s.editRoots) }),
		of("edits-huge", func(b *bench) { b.rolloutEdits(10 * s.roots) }),
	}
}

func run(ctx context.Context) error {
	var s sizes
	flag.IntVar(&s.roots, "roots", 10_000, "The usual size: roots, each with one dependent.")
	flag.IntVar(&s.editRoots, "edit-roots", 3000, "The roots of the case edits.")
	flag.IntVar(&s.launcherRoots, "launcher-roots", 1000, "The roots of the case launcher, while it times edits.")
	flag.IntVar(&s.shapeObjects, "shape-objects", 4000, "The objects of the case shapes.")
	names := flag.String("cases", usualCases,

		"The cases to run. There are also large, backfill-large, plugin-large, edits-large and edits-huge.")
	publish := flag.Bool("publish", false, "Replace the table of each case in "+resultsPage+".")
	profiles := flag.String("profiles", "", "A folder for pprof profiles. Taking them disturbs the figures a little.")
	flag.Parse()
	if min(s.roots, s.editRoots, s.launcherRoots) < rootsPerDependent || s.shapeObjects < smallestShape {
		return fmt.Errorf("-roots, -edit-roots and -launcher-roots must be at least %d, and -shape-objects %d",
			rootsPerDependent, smallestShape)
	}
	if *profiles != "" {
		if err := os.MkdirAll(*profiles, 0o755); err != nil {
			return err
		}
	}
	var chosen []benchCase
	for name := range strings.SplitSeq(*names, ",") {
		at := slices.IndexFunc(s.cases(), func(c benchCase) bool { return c.name == name })
		if at < 0 {
			return fmt.Errorf("-cases: there is no case %q; -h lists them", name)
		}
		chosen = append(chosen, s.cases()[at])
	}
	for _, c := range chosen {
		if err := c.run(ctx, *profiles, *publish); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (c benchCase) run(ctx context.Context, profiles string, publish bool) error {
	table := &results{marker: c.name}
	for _, part := range c.parts {
		if err := (&bench{ctx: ctx, results: table, profiles: profiles}).onNewCluster(part); err != nil {
			return err
		}
	}
	fmt.Print("\n", table.table())
	if !publish {
		return nil
	}
	return table.publish()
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
