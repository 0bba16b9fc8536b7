package membership_test

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/ring/membership"
	"github.com/signet-k8s/signet/internal/table"
)

func kindOf(members v1alpha1.Members) membership.Kind {
	return membership.Of(&v1alpha1.Ring{
		ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1alpha1.RingSpec{Partitions: 4, Members: members},
	})
}

var (
	builtin  = kindOf(v1alpha1.Members{Type: v1alpha1.MembersBuiltin})
	leases   = kindOf(v1alpha1.Members{Type: v1alpha1.MembersLeases})
	named    = kindOf(v1alpha1.Members{Type: v1alpha1.MembersNamed, Label: "shard", Names: []string{"a", "b"}})
	draining = kindOf(v1alpha1.Members{Type: v1alpha1.MembersNamed, Label: "shard", DrainLabel: "drain"})
	kinds    = map[string]membership.Kind{
		"Builtin": builtin, "Leases": leases, "Named": named, "Named with drains": draining,
	}

	status = v1alpha1.RingStatus{
		Epoch: 1, Members: []v1alpha1.MemberStatus{{Name: "a", Partitions: "0-1"}, {Name: "b", Partitions: "2-3"}},
	}
)

// TestEveryKindMovesAnObjectFromOneHolderToTheOther is the contract of a Protocol.
func TestEveryKindMovesAnObjectFromOneHolderToTheOther(t *testing.T) {
	rows := table.Read(&status).Rows
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			shards, on := kind.Shards(&status), labels.Set{}
			wantHolder := func(want int) {
				t.Helper()
				place, placed := kind.PlaceOf(on)
				if !placed || !kind.Holds(rows[want], place) || kind.Holds(rows[1-want], place) || kind.DrainRequested(on) {
					t.Fatalf("%v is not simply held by %s", on, rows[want].Name)
				}
			}
			kind.SetPlace(on, shards.Place(0))
			wantHolder(0)

			move := membership.Move{To: shards.Place(3), Shards: shards, Root: true}
			for range 2 { // Asking again is no answer.
				if !kind.Drains() {
					break
				}
				if got := kind.Move(on, move); got != (membership.Outcome{Draining: true}) || !kind.DrainRequested(on) ||
					kind.Released(on) {
					t.Fatalf("before the holder has answered, the step is %+v, to %v", got, on)
				}
			}
			if kind.Drains() {
				kind.Release(on)
				if !kind.Released(on) {
					t.Fatalf("%v does not read as released", on)
				}
			}
			if got := kind.Move(on, move); got != (membership.Outcome{Moves: true}) {
				t.Fatalf("the last step is %+v", got)
			}
			wantHolder(1)

			// Neither being in place nor being deleted calls for a step.
			for _, stay := range []membership.Move{move, {To: shards.Place(0), Shards: shards, Root: true, Deleting: true}} {
				if got := kind.Move(on, stay); got.Draining {
					t.Fatalf("%+v starts a drain", stay)
				}
				if place, _ := kind.PlaceOf(on); !kind.Holds(rows[1], place) {
					t.Fatalf("%+v takes the object from its holder", stay)
				}
			}
		})
	}
}

func TestAFencedLeaseHasEndedAndIsKeptForAWhile(t *testing.T) {
	for _, c := range []struct {
		kind    string
		age     time.Duration
		deleted int
	}{{"Leases", time.Second, 0}, {"Leases", time.Minute, 1}, {"Named", time.Minute, 0}, {"Named", 2 * time.Hour, 1}} {
		kind, now := kinds[c.kind], time.Now()
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a")}}
		if kind.ReadLease(lease).Ended {
			t.Fatalf("%+v: it has ended before the fence", c)
		}
		kind.Fence(lease)
		read := kind.ReadLease(lease)
		read.UnchangedSince = now.Add(-c.age)
		state := balance.State{
			Now: now, NoAnswers: !kind.AnswersTables, Table: table.Table{Epoch: 1}, Leases: []balance.Lease{read},
		}
		if got := len(balance.Next(state).Delete); !read.Ended || got != c.deleted {
			t.Errorf("%+v: ended is %t, and %d are deleted", c, read.Ended, got)
		}
	}
}

func TestAProblemIsReadAsOneShortLine(t *testing.T) {
	for text, want := range map[string]string{
		"Cannot list secrets":             "Cannot list secrets",
		" \n":                             "",
		"one\r\n\ttwo \x1b[2J\u202ethree": "one two ?[2J?three",
		"x" + strings.Repeat("é", 9000):   "x" + strings.Repeat("é", 149) + "...",
	} {
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationProblem: text}},
		}
		if got := membership.Of(&v1alpha1.Ring{
			Spec: v1alpha1.RingSpec{Members: v1alpha1.Members{Type: v1alpha1.MembersLeases}},
		}).ReadLease(lease).NotServing; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
