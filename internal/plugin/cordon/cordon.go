// Package cordon takes a member's share away, and gives it back.
package cordon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/text"
)

const namesInMessage = 10

// Request says what to change.
type Request struct {
	// Name is that of a member, or of its Pod. Ring is empty for every Ring that has it.
	Name, Ring string
	Cordon     bool
	// Force allows a Ring's last working member to be cordoned.
	Force bool
}

// Report is the output of kubectl signet cordon and uncordon.
type Report struct {
	Name     string `json:"name"`
	Cordoned bool   `json:"cordoned"`
	Rings    []Ring `json:"rings"`
}

// Ring is one that has the member.
type Ring struct {
	Name    string `json:"name"`
	Changed bool   `json:"changed"`
}

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	for _, ring := range r.Rings {
		state := "uncordoned"
		if r.Cordoned {
			state = "cordoned"
		}
		if !ring.Changed {
			state = "already " + state
		}
		page.Linef(display.Plain, "%s is %s in Ring %s.", r.Name, state, ring.Name)
	}
}

// Run changes no Ring unless the request is right for all of them.
func Run(ctx context.Context, c *cluster.Cluster, req Request) (Report, error) {
	report := Report{Name: req.Name, Cordoned: req.Cordon}
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		patches, err := prepare(ctx, c, req)
		if err != nil {
			return err
		}
		report.Rings = nil
		for _, p := range patches {
			changed := p.before.Annotations[v1alpha1.AnnotationCordoned] != p.after.Annotations[v1alpha1.AnnotationCordoned]
			report.Rings = append(report.Rings, Ring{p.after.Name, changed})
			if !changed {
				continue
			}
			// The lock keeps two people from undoing each other's change, or from cordoning the last two members.
			err := c.Client.Patch(ctx, p.after, client.MergeFromWithOptions(p.before, client.MergeFromWithOptimisticLock{}))
			if err != nil {
				return fmt.Errorf("annotating Ring %s: %w", p.after.Name, err)
			}
		}
		return nil
	})
	return report, err
}

type patch struct{ before, after *v1alpha1.Ring }

func prepare(ctx context.Context, c *cluster.Cluster, req Request) (patches []patch, _ error) {
	rings, err := c.RingOrAll(ctx, req.Ring)
	if err != nil {
		return nil, err
	}
	var known []string
	var unread error
	for _, ring := range rings {
		members, err := c.Members(ctx, &ring)
		if err != nil {
			unread = err // It matters only if no other Ring has the member.
			continue
		}
		for _, m := range members {
			known = append(known, m.Name)
		}
		names, found, err := decide(&ring, members, req)
		if err != nil {
			return nil, err
		}
		if found {
			patches = append(patches, patch{&ring, withCordoned(&ring, names)})
		}
	}
	if len(patches) == 0 && unread != nil {
		return nil, unread
	}
	if len(patches) == 0 {
		return nil, fmt.Errorf("no member, or Pod of one, is named %q. The members are: %s",
			req.Name, cmp.Or(text.Enumerate(known, namesInMessage), "none"))
	}
	return patches, nil
}

// decide returns what a Ring should list as cordoned, and whether it knows the name.
func decide(ring *v1alpha1.Ring, members []cluster.Member, req Request) (names []string, found bool, _ error) {
	layout := placement.Of(ring)
	aliases, kept, pool := []string{req.Name}, "", ""
	isNamed := func(m cluster.Member) bool { return m.Name == req.Name || m.Pod == req.Name }
	for _, m := range members {
		if isNamed(m) {
			// A member's own name changes each time that it joins, and its Pod's does not.
			aliases, kept, pool = append(aliases, m.Name, m.Pod), cmp.Or(m.Pod, m.Name), m.Pool
		}
	}
	couldTakeOver := func(m cluster.Member) bool {
		works := !m.Cordoned && !m.State.Dead() && m.State != cluster.Leaving && m.Problem == ""
		return works && !isNamed(m) && layout.CanSucceed(m.Pool, pool)
	}
	isAlias := func(name string) bool { return slices.Contains(aliases, name) }
	switch isListed := slices.ContainsFunc(layout.Cordoned, isAlias); {
	case !req.Cordon:
		return slices.DeleteFunc(layout.Cordoned, isAlias), isListed || kept != "", nil
	case isListed || kept == "":
		return layout.Cordoned, isListed, nil
	case !slices.ContainsFunc(members, couldTakeOver) && !req.Force:
		return nil, true, fmt.Errorf("no other member of Ring %s could take the share of %s, so nothing would be "+
			"reconciled. Give --force if you want that", ring.Name, req.Name)
	default:
		return append(layout.Cordoned, kept), true, nil
	}
}

func withCordoned(ring *v1alpha1.Ring, names []string) *v1alpha1.Ring {
	ring = ring.DeepCopy()
	metav1.SetMetaDataAnnotation(&ring.ObjectMeta, v1alpha1.AnnotationCordoned, strings.Join(names, ","))
	if len(names) == 0 {
		delete(ring.Annotations, v1alpha1.AnnotationCordoned)
	}
	return ring
}
