package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/balance/load"
	"github.com/signet-k8s/signet/internal/lease"
	"github.com/signet-k8s/signet/internal/lease/activity"
	"github.com/signet-k8s/signet/internal/lease/liveness"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/ring/placement"
	"github.com/signet-k8s/signet/internal/table"
	"github.com/signet-k8s/signet/internal/text"
)

// These keep an annotation, which may have 256 KiB, from filling the screen.
const (
	maxProblemLength = 1024
	maxNameLength    = validation.DNS1123SubdomainMaxLength
)

// State is the liveness of a member or of the leader. It is read from a Lease, because the Ring's
// status goes on listing dead members while no server is running.
type State string

// The states of a member.
const (
	Live    State = "Live"
	Leaving State = "Leaving"
	// Elected means that the replica works on every object, as it did before the Ring existed.
	Elected State = "Elected"
	// Silent means that the Lease was not renewed in time.
	Silent State = "Silent"
	// Down means that a listed shard runs only some of its controllers.
	Down State = "Down"
	// Gone means that the Lease was released or deleted.
	Gone State = "Gone"
	// Unknown means that the member keeps no Lease, or that the Lease could not be read.
	Unknown State = "Unknown"
)

// Dead reports whether the member is known not to be working, or not on all of its objects.
func (s State) Dead() bool { return s == Silent || s == Gone || s == Down }

// leaseState returns the state of a Lease's holder. read is the Lease as the holder's protocol reads it.
func leaseState(stored *coordinationv1.Lease, read balance.Lease, now time.Time) State {
	switch {
	case read.Ended:
		return Gone
	case !lease.SeemsLive(stored, now):
		return Silent
	case stored.Annotations[v1alpha1.AnnotationElected] == "true":
		return Elected
	case read.Leaving:
		return Leaving
	default:
		return Live
	}
}

// Member is a row of a Ring's table, and its state.
type Member struct {
	table.Row
	State State
	// Cordoned is whether the Ring gives it no share.
	Cordoned bool
	// Problem is the reason that the member gives for not serving. It is empty for a dead member.
	Problem string
	// BlockedBy are the reconciles that are that problem, if any are.
	BlockedBy []activity.Work
	// Fault says what is wrong with a listed shard that runs in part, and Runs are the controllers that it does run.
	Fault string
	Runs  []string
	// Unserved are the granted partitions that it is not working on. It is empty for a dead member.
	Unserved v1alpha1.PartitionSet
	// StillServes are those that it goes on serving while they are handed over.
	StillServes v1alpha1.PartitionSet
	// Revision and Pod are what its Lease says, if anything. They are any text.
	Revision, Pod string
	// Pool and Weight are from its Lease, or for a Named shard from the Ring. Either may be unset.
	Pool   string
	Weight int
	// IsLauncher is whether its Lease says so. WritesStatusOf are then the resources outside the Ring that it names.
	IsLauncher     bool
	WritesStatusOf []string
	// Activity is nil unless the member is alive and reports it. The name in it is any text.
	Activity *activity.Report
	// Load is nil unless the member is alive and its report can be true.
	Load *load.Report
}

// HasLaunchers reports whether any of the members is a launcher.
func HasLaunchers(members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return m.IsLauncher })
}

// Unread returns the members of a table's rows with only what the Ring says of them.
func Unread(ring *v1alpha1.Ring, rows []table.Row) (members []Member) {
	layout := placement.Of(ring)
	for _, row := range rows {
		members = append(members, Member{
			Row: row, State: Unknown, Pool: layout.ShardPools[row.Name], Weight: int(layout.ShardWeights[row.Name]),
			Cordoned: layout.IsCordoned(row.Name, ""),
		})
	}
	return members
}

// Serving returns the member's row with the partitions that are its to work on. An elected replica is granted
// none, but works on all that the table waits for it to release.
func (m Member) Serving() table.Row {
	if m.State == Elected {
		m.Partitions = m.Releasing
	}
	m.Partitions = m.Partitions.Union(m.StillServes)
	return m.Row
}

// Members returns a Ring's members. If it cannot read their Leases, it returns them with the error.
func (c *Cluster) Members(ctx context.Context, ring *v1alpha1.Ring) ([]Member, error) {
	kind, members := membership.Of(ring), Unread(ring, table.Read(&ring.Status).Rows)
	if len(kind.Names) > 0 && ring.Spec.Members.Liveness != nil {
		return members, c.readLiveness(ctx, ring, members)
	}
	if len(members) == 0 || len(kind.Names) > 0 {
		return members, nil
	}
	leases, err := c.listMemberLeases(ctx, ring)
	if err != nil {
		return members, err
	}
	layout := placement.Of(ring)
	for i, member := range members {
		members[i] = readMember(ring, member.Row, leases, c.Now())
		members[i].Cordoned = layout.IsCordoned(member.Name, members[i].Pod)
		members[i].Pool, members[i].Weight = cmp.Or(member.Pool, members[i].Pool), cmp.Or(member.Weight, members[i].Weight)
	}
	return members, nil
}

// readLiveness gives each listed shard its state, as the server judges it.
func (c *Cluster) readLiveness(ctx context.Context, ring *v1alpha1.Ring, members []Member) error {
	shards, err := liveness.ReadOnce(ctx, c.Client, ring, c.Now())
	if err != nil {
		return fmt.Errorf("listing the shards' Leases: %w", err)
	}
	hasHolder := func(l liveness.Lease) bool { return !l.Expires.IsZero() }
	for i := range members {
		member, health := &members[i], shards.Health(members[i].Name)
		member.Fault, member.Runs = health.Fault(), health.Runs
		switch {
		case health.Up:
			member.State = Live
		case len(health.Runs) > 0:
			member.State = Down
		case slices.ContainsFunc(shards.Leases[member.Name], hasHolder):
			member.State = Silent
		default:
			member.State = Gone
		}
	}
	return nil
}

func readMember(ring *v1alpha1.Ring, row table.Row, leases []coordinationv1.Lease, now time.Time) Member {
	kind, member := membership.Of(ring), Member{Row: row, State: Gone}
	at := slices.IndexFunc(leases, func(lease coordinationv1.Lease) bool {
		return lease.Name == row.Name && kind.ReadLease(&lease).BelongsTo(row)
	})
	if at < 0 {
		return member
	}
	lease, read := &leases[at], kind.ReadLease(&leases[at])
	member.State = leaseState(lease, read, now)
	member.Revision = text.Clip(lease.Annotations[v1alpha1.AnnotationRevision], maxNameLength)
	member.Pod = text.Clip(lease.Annotations[v1alpha1.AnnotationPod], maxNameLength)
	member.Pool, member.Weight = read.Pool, read.Weight
	member.IsLauncher = lease.Annotations[v1alpha1.AnnotationLauncher] == "true"
	if written := lease.Annotations[v1alpha1.AnnotationWritesStatusOf]; written != "" {
		member.WritesStatusOf = strings.Split(text.Clip(written, maxProblemLength), ",")
	}
	if !member.State.Dead() {
		member.Problem, member.Load = text.Clip(lease.Annotations[v1alpha1.AnnotationProblem], maxProblemLength), read.Load
		member.BlockedBy = activity.ParseWork(lease.Annotations[v1alpha1.AnnotationBlockedBy])
		member.Activity = activity.Parse(lease.Annotations[v1alpha1.AnnotationActivity])
	}
	if !member.State.Dead() && kind.AnswersTables {
		member.StillServes = row.Releasing.Intersection(read.StillServes)
		member.Unserved = row.UnservedBy(ring.UID, read.Answer, read.Pending).Reported(answersOverdue(ring, now))
	}
	return member
}

// What to do about a shard that is down, and about a lapsed Lease of one that is up.
const (
	ShardDownStep = "Start the shard, or the controller of it that has stopped. If that runs, check the labels on its " +
		"Lease, and members.liveness.namespace. If it was uninstalled, delete its Lease and take its name out of " +
		"resources[].controller. To empty the shard, take it out of members.names."
	LapsedLeaseStep = "Start the controller that should hold each Lease. If none should, delete the Lease."
)

// EmptyPoolStep says what to do about a pool that waits for a member.
func EmptyPoolStep(ring *v1alpha1.Ring) string {
	const otherwise = ", or set the pool's whenEmpty to Share."
	if ring.Spec.Members.Type == v1alpha1.MembersNamed {
		return "Start a shard and list it in the pool's names" + otherwise
	}
	return "Start a member with SIGNET_POOL set to the pool's name" + otherwise
}

// LiveShards returns the shards that a Named ring's leaseSelector finds now.
func (c *Cluster) LiveShards(ctx context.Context, ring *v1alpha1.Ring) (names []string, err error) {
	leases, err := c.listMemberLeases(ctx, ring)
	for _, lease := range leases {
		if read := membership.Of(ring).ReadLease(&lease); read.Problem == "" && leaseState(&lease, read, c.Now()) == Live {
			names = append(names, lease.Name)
		}
	}
	return names, err
}

func (c *Cluster) listMemberLeases(ctx context.Context, ring *v1alpha1.Ring) ([]coordinationv1.Lease, error) {
	selector, err := membership.Of(ring).LeaseSelector()
	if err != nil {
		return nil, fmt.Errorf("spec.members.leaseSelector: %w", err)
	}
	matching := client.MatchingLabelsSelector{Selector: selector}
	// A Builtin ring names no namespace, and ServerNamespace may be a guess, so all namespaces are tried first.
	var leases coordinationv1.LeaseList
	err = c.Client.List(ctx, &leases, matching, client.InNamespace(ring.Spec.Members.Namespace))
	if apierrors.IsForbidden(err) && ring.Spec.Members.Namespace == "" {
		err = c.Client.List(ctx, &leases, matching, client.InNamespace(c.ServerNamespace()))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the members' Leases: %w", err)
	}
	return leases.Items, nil
}

// leaderLease names the Lease of the server that writes the Rings' status.
const leaderLease = "signet-leader"

// Leader describes the server's Lease. Only that shows whether a server runs: conditions stay after it stops.
type Leader struct {
	// State is Live, Silent or Gone.
	State State
	// Namespace is empty if there is no Lease, and no flag or webhook gives the server's namespace.
	Namespace string
	// Holder is empty if the Lease is released or missing.
	Holder string
	// Renewed is the time of the last renewal, by the server's clock. It is zero if the Lease is missing.
	Renewed time.Time
	// HeldFor is how long the holder had led at the last renewal.
	HeldFor  time.Duration
	Duration time.Duration
}

func (l Leader) String() string {
	const none = "No Signet server is running: "
	switch when := l.Renewed.UTC().Format(time.RFC3339); {
	case l.State == Live:
		return fmt.Sprintf("The server %s leads, in namespace %s", l.Holder, l.Namespace)
	case l.State == Silent:
		return fmt.Sprintf(none+"the Lease %s/%s has not been renewed since %s", l.Namespace, leaderLease, when)
	case !l.Renewed.IsZero():
		return fmt.Sprintf(none+"the Lease %s/%s was released at %s", l.Namespace, leaderLease, when)
	case l.Namespace != "":
		return fmt.Sprintf(none+"there is no Lease %s in namespace %s", leaderLease, l.Namespace)
	default:
		return none + "no namespace has the Lease " + leaderLease
	}
}

// Leader reads the server's Lease. It fails if it cannot tell whether there is one.
func (c *Cluster) Leader(ctx context.Context) (Leader, error) {
	namespace := c.configuredNamespace()
	var searchErr error
	if namespace == "" {
		var leases coordinationv1.LeaseList
		searchErr = c.Client.List(ctx, &leases, client.MatchingFields{metav1.ObjectNameField: leaderLease})
		if searchErr == nil && len(leases.Items) == 0 {
			return Leader{State: Gone}, nil
		} else if searchErr == nil {
			// An earlier installation may have left a Lease in another namespace, so the newest one counts.
			newest := slices.MaxFunc(leases.Items, func(a, b coordinationv1.Lease) int {
				return lease.Renewed(&a).Compare(lease.Renewed(&b))
			})
			return readLeader(&newest, c.Now()), nil
		}
	}
	lease := &coordinationv1.Lease{}
	switch err := c.Client.Get(ctx, client.ObjectKey{
		Namespace: cmp.Or(namespace, DefaultServerNamespace), Name: leaderLease,
	}, lease); {
	case err == nil:
		return readLeader(lease, c.Now()), nil
	case apierrors.IsNotFound(err) && namespace != "":
		return Leader{State: Gone, Namespace: namespace}, nil
	default:
		// NotFound in the default namespace is an error too, because the server may run in another.
		return Leader{State: Unknown}, fmt.Errorf("reading the Lease %s: %w", leaderLease, cmp.Or(searchErr, err))
	}
}

func readLeader(stored *coordinationv1.Lease, now time.Time) Leader {
	leader := Leader{
		Namespace: stored.Namespace, Holder: lease.Holder(stored), Renewed: lease.Renewed(stored),
		Duration: lease.Duration(stored),
	}
	if acquired := stored.Spec.AcquireTime; acquired != nil {
		leader.HeldFor = leader.Renewed.Sub(acquired.Time)
	}
	leader.State = leaseState(stored, balance.Lease{Ended: leader.Holder == ""}, now)
	return leader
}
