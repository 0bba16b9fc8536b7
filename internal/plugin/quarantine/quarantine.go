// Package quarantine keeps every member off an object by hand, and ends any quarantine.
package quarantine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/concurrent/sleep"
	"github.com/signet-k8s/signet/internal/plugin/cluster"
	"github.com/signet-k8s/signet/internal/plugin/display"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/stamp"
)

const pollInterval = 200 * time.Millisecond

// Request names an object, or with no Type a partition.
type Request struct {
	// Type is in any spelling that kubectl takes.
	Type      string
	Object    types.NamespacedName
	Partition int
	// Ring is empty for every Ring that has it.
	Ring string
	// Timeout limits the wait for the holder to let go. Zero does not wait.
	Timeout time.Duration
	// Working receives progress messages during that wait.
	Working func(format string, args ...any)
}

// Report is the output of kubectl signet quarantine and release.
type Report struct {
	Name        string `json:"name"`
	Quarantined bool   `json:"quarantined"`
	Rings       []Ring `json:"rings"`
	// Warnings say what the command has not achieved.
	Warnings []string `json:"warnings,omitempty"`
}

// Ring is one that has the object or the partition.
type Ring struct {
	Name    string `json:"name"`
	Changed bool   `json:"changed"`
}

// Print writes the report as text.
func (r Report) Print(page *display.Page) {
	for _, ring := range r.Rings {
		var state string
		switch {
		case r.Quarantined && ring.Changed:
			state = "is in quarantine"
		case r.Quarantined:
			state = "was already in quarantine"
		case ring.Changed:
			state = "is released"
		default:
			state = "was not in quarantine"
		}
		page.Linef(display.Plain, "%s %s in Ring %s.", r.Name, state, ring.Name)
	}
	for _, warning := range r.Warnings {
		page.Linef(display.Caution, "%s", warning)
	}
}

// Hold labels an object, and waits until its holder has let go.
func Hold(ctx context.Context, c *cluster.Cluster, req Request) (Report, error) {
	obj, rings, err := find(ctx, c, req)
	if err != nil {
		return Report{}, err
	}
	report := Report{Name: obj.ID().ObjectName().String(), Quarantined: true}
	if obj.Deleting() {
		return report, fmt.Errorf("%s is being deleted, and only the server holds a deletion back, if it crashes a holder",
			report.Name)
	}
	for _, ring := range rings {
		owner, isOwned := ownerOf(c, &ring, obj)
		if !isOwned {
			continue
		}
		members, _ := c.Members(ctx, &ring) // Without the right to read Leases, it cannot tell.
		if cluster.HasLaunchers(members) {
			return report, fmt.Errorf("the launchers of Ring %s would hide %s from the controller of its owner, %s, which "+
				"could then make it again. Put its topmost owner in quarantine instead", ring.Name, report.Name, owner)
		}
		report.Warnings = append(report.Warnings, fmt.Sprintf("Its owner, %s, is still reconciled, which may change it or "+
			"remove the label. To stop that, put the owner in quarantine.", owner))
	}
	for _, ring := range rings {
		changed, err := setLabel(ctx, c, obj.ID(), ring.Name, v1alpha1.ReasonRequested)
		if err != nil {
			return report, err
		}
		report.Rings = append(report.Rings, Ring{ring.Name, changed})
	}
	if req.Timeout == 0 {
		return report, nil
	}
	req.Working("Waiting up to %s for the holder to let go", req.Timeout)
	return report, awaitDrains(ctx, c, obj.ID(), rings, req.Timeout)
}

func ownerOf(c *cluster.Cluster, ring *v1alpha1.Ring, obj *stamp.Object) (_ stamp.Claim, found bool) {
	rules, _ := c.Stamper(ring)
	bound := *obj
	bound.Resource = rules.Resource(obj.Resource.GroupResource())
	if bound.Resource == nil {
		return stamp.Claim{}, false
	}
	claims := rules.Claims(&bound)
	if len(claims) == 0 {
		return stamp.Claim{}, false
	}
	return claims[0], true
}

func awaitDrains(
	ctx context.Context, c *cluster.Cluster, id stamp.ID, rings []v1alpha1.Ring, timeout time.Duration,
) error {
	for deadline := time.Now().Add(timeout); ; sleep.For(ctx, pollInterval) {
		obj, err := c.Objects.Get(ctx, id)
		if err != nil || obj == nil {
			return err
		}
		at := slices.IndexFunc(rings, func(ring v1alpha1.Ring) bool { return !membership.Of(&ring).Released(obj.Labels) })
		if at < 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s has the label, but its holder in Ring %s has not let go after %s. The quarantine begins "+
				"once it has. %s", id.ObjectName(), rings[at].Name, timeout, cluster.StuckReconcileStep)
		}
	}
}

// Release ends the quarantine of an object or a partition, whatever began it.
func Release(ctx context.Context, c *cluster.Cluster, req Request) (Report, error) {
	release := releaseObject
	if req.Type == "" {
		release = releasePartition
	}
	report, err := release(ctx, c, req)
	// Without the right to read the server's Lease, it cannot tell.
	if leader, _ := c.Leader(ctx); leader.State.Dead() {
		report.Warnings = append(report.Warnings, leader.String()+". Work resumes once one is.")
	}
	return report, err
}

func releaseObject(ctx context.Context, c *cluster.Cluster, req Request) (Report, error) {
	obj, rings, err := find(ctx, c, req)
	if err != nil {
		return Report{}, err
	}
	name := obj.ID().ObjectName()
	report := Report{Name: name.String()}
	for _, ring := range rings {
		place, _ := membership.Of(&ring).PlaceOf(obj.Labels)
		if slices.ContainsFunc(ring.Status.Suspects, func(s v1alpha1.Suspect) bool {
			return s.Is(name) && s.Reason == v1alpha1.ReasonUndecodable
		}) {
			report.Warnings = append(report.Warnings, "It cannot be decoded, so it waits until it is mended. Its holder's "+
				"log says why.")
		}
		if ring.Status.QuarantinedPartitions().Has(place.Partition) && !membership.Of(&ring).IsQuarantined(obj.Labels) {
			return report, fmt.Errorf("all of its partition is in quarantine: kubectl signet release --ring %s --partition %d",
				ring.Name, place.Partition)
		}
		// Taking the label off ends a first quarantine at once, and needs no right on the Ring.
		asked, err := askRelease(ctx, c, &ring, func(s v1alpha1.Suspect) bool {
			return s.Is(name) && (!s.Labelled || s.Quarantines > 1)
		})
		if err != nil {
			return report, err
		}
		unlabelled, err := setLabel(ctx, c, obj.ID(), ring.Name, "")
		if err != nil {
			return report, err
		}
		report.Rings = append(report.Rings, Ring{ring.Name, asked || unlabelled})
	}
	return report, nil
}

func releasePartition(ctx context.Context, c *cluster.Cluster, req Request) (Report, error) {
	report := Report{Name: fmt.Sprint("Partition ", req.Partition)}
	if req.Partition < 0 || req.Partition >= v1alpha1.MaxPartitions {
		return report, fmt.Errorf("a partition is a number from 0 to %d", v1alpha1.MaxPartitions-1)
	}
	rings, err := c.RingOrAll(ctx, req.Ring)
	if err != nil {
		return report, err
	}
	for _, ring := range rings {
		asked, err := askRelease(ctx, c, &ring, func(s v1alpha1.Suspect) bool { return s.IsPartition(req.Partition) })
		if err != nil {
			return report, err
		}
		if asked || req.Ring != "" {
			report.Rings = append(report.Rings, Ring{ring.Name, asked})
		}
	}
	if len(report.Rings) == 0 {
		return report, fmt.Errorf("no Ring has partition %d in quarantine", req.Partition)
	}
	return report, nil
}

// askRelease has the server end a quarantine that is in the Ring's status. It reports whether there is one.
func askRelease(
	ctx context.Context, c *cluster.Cluster, ring *v1alpha1.Ring, matches func(v1alpha1.Suspect) bool,
) (bool, error) {
	asked := strings.Split(ring.Annotations[v1alpha1.AnnotationReleased], ",")
	var ids []string
	found := false
	for _, s := range ring.Status.Suspects {
		if s.IsHeld() && (matches(s) || slices.Contains(asked, s.ID())) {
			ids = append(ids, s.ID())
			found = found || matches(s)
		}
	}
	if !found {
		return false, nil
	}
	after := ring.DeepCopy()
	metav1.SetMetaDataAnnotation(&after.ObjectMeta, v1alpha1.AnnotationReleased, strings.Join(ids, ","))
	if err := c.Client.Patch(ctx, after, client.MergeFrom(ring)); err != nil {
		return false, fmt.Errorf("annotating Ring %s: %w", ring.Name, err)
	}
	return true, nil
}

// find returns an object, and the Rings in which it has a partition and can be put in quarantine.
func find(ctx context.Context, c *cluster.Cluster, req Request) (*stamp.Object, []v1alpha1.Ring, error) {
	obj, err := c.FindObject(ctx, req.Type, req.Object)
	if err != nil {
		return nil, nil, err
	}
	rings, err := c.RingOrAll(ctx, req.Ring)
	if err != nil {
		return nil, nil, err
	}
	rings = slices.DeleteFunc(rings, func(ring v1alpha1.Ring) bool {
		_, placed := membership.Of(&ring).PlaceOf(obj.Labels)
		return !placed || ring.Spec.Resource(obj.Resource.GroupResource()) == nil
	})
	if len(rings) == 0 {
		return nil, nil, fmt.Errorf("%s has no partition in %s. kubectl signet explain says why", obj.ID().ObjectName(),
			cmp.Or(req.Ring, "any Ring"))
	}
	rings = slices.DeleteFunc(rings, func(ring v1alpha1.Ring) bool { return !membership.Of(&ring).AnswersTables })
	if len(rings) == 0 {
		return nil, nil, errors.New("a Named ring has no quarantine. Pin the object's key to a shard of its own instead")
	}
	return obj, rings, nil
}

// setLabel takes the empty value for no label.
func setLabel(ctx context.Context, c *cluster.Cluster, id stamp.ID, ring, value string) (changed bool, _ error) {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		obj, err := c.Objects.Get(ctx, id)
		if obj == nil {
			return err
		}
		step := stamp.WithLabel(obj, v1alpha1.QuarantineLabel(ring), value)
		changed = !obj.Carries(step.Meta)
		if changed {
			_, err = c.Objects.Stamp(ctx, obj, step)
		}
		return err
	})
	return changed, err
}
