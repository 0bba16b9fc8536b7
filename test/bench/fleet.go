//go:build bench

package main

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/test/testbed"
)

// leaseDuration is the default.
const leaseDuration = 15 * time.Second

// member is a member process, from outside.
type member struct {
	*testbed.Process
	address string
}

func (b *bench) startMember(args ...string) member {
	m := member{address: must(testbed.FreeAddresses(1))[0]}
	m.Process = must(b.Run(must(os.Executable()),
		append([]string{"member", "-kubeconfig", b.Kubeconfig, "-listen", m.address}, args...)...))
	check(testbed.Wait(b.ctx, func() error {
		_, err := get(http.DefaultClient, "http://"+m.address)
		return err
	}))
	return m
}

// report reads the last words of a member that has stopped. One that was killed has none.
func (m member) report(path string) (state memberState) {
	select {
	case <-m.Done():
		if _, words, found := strings.Cut(m.Log(), lastWords); found {
			check(json.NewDecoder(strings.NewReader(words)).Decode(&state))
		}
		return state
	default:
	}
	check(json.Unmarshal([]byte(fetch(http.DefaultClient, "http://"+m.address+path)), &state))
	return state
}

func (s memberState) holdingAt(at time.Time) (held v1alpha1.PartitionSet) {
	for _, change := range s.Timeline {
		if !change.Since.After(at) {
			held = must(v1alpha1.ParsePartitionSet(change.Partitions))
		}
	}
	return held
}

func (s memberState) holding() v1alpha1.PartitionSet { return s.holdingAt(time.Now()) }

// fleet is the members of the Ring.
type fleet []member

func (f fleet) states() (states []memberState) {
	for _, m := range f {
		states = append(states, m.report("/"))
	}
	return states
}

func (f fleet) total(of func(memberState) int64) (total float64) {
	for _, state := range f.states() {
		total += float64(of(state))
	}
	return total
}

func reconciles(s memberState) int64 { return s.Reconciles }
func bytesRead(s memberState) int64  { return s.BytesRead }

// awaitShares waits until the members work on even shares, and returns when the last began to.
func (b *bench) awaitShares(f fleet) (last time.Time) {
	b.await(100*time.Millisecond, func() bool {
		return !slices.ContainsFunc(f.states(), func(s memberState) bool {
			return s.holding().Len() != v1alpha1.DefaultPartitions/len(f)
		})
	})
	for _, state := range f.states() {
		if since := state.Timeline[len(state.Timeline)-1].Since; since.After(last) {
			last = since
		}
	}
	return last
}

// awaitIdle waits for the members' queues to empty, so that one step does not slow the next.
func (b *bench) awaitIdle(f fleet) {
	last := -1.0
	b.await(time.Second, func() bool {
		before := last
		last = f.total(reconciles)
		return last == before
	})
}

// longestUnserved is the longest time since start between one member's stopping work on a partition
// and another's starting. A partition that no member was seen to drop was dropped at start, as by a kill.
func (f fleet) longestUnserved(start time.Time) (longest time.Duration) {
	dropped, gained := map[int]time.Time{}, map[int]time.Time{}
	for _, state := range f.states() {
		var before v1alpha1.PartitionSet
		for _, change := range state.Timeline {
			after := must(v1alpha1.ParsePartitionSet(change.Partitions))
			if change.Since.After(start) {
				for p := range before.Difference(after).All() {
					dropped[p] = change.Since
				}
				for p := range after.Difference(before).All() {
					gained[p] = change.Since
				}
			}
			before = after
		}
	}
	for p, at := range gained {
		from, seen := dropped[p]
		if !seen {
			from = start
		}
		longest = max(longest, at.Sub(from))
	}
	return longest
}
