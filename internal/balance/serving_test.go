package balance_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/balance"
	"github.com/signet-k8s/signet/internal/table"
)

func TestPartitionsPreferMembersThatServe(t *testing.T) {
	type member struct {
		holds, problem string
		// age is the time since the problem came or went.
		age time.Duration
	}
	const long = time.Minute
	for name, c := range map[string]struct {
		members []member
		// want has each member's partitions and, after a slash, what it is releasing.
		want string
		wake time.Duration
	}{
		"a problem that lasts": {[]member{{"0-5", "x", long}, {"6-11", "", long}}, "/0-5 6-11/", 0},
		"a problem that is new": {
			[]member{{"0-5", "x", time.Second}, {"6-11", "", long}}, "0-5/ 6-11/", 2 * time.Second,
		},
		"the other has only begun": {[]member{{"0-11", "x", long}, {"", "", time.Second}}, "0-11/ /", 9 * time.Second},
		"all have one": {
			[]member{{"0-9", "x", long}, {"10-11", "x", long}, {"", "x", long}}, "0-9/ 10-11/ /", 0,
		},
		"all have one, with a gap":   {[]member{{"0-5", "x", long}, {"6-7", "x", long}}, "0-5/ 6-11/", 0},
		"a gap goes to who can":      {[]member{{"0-1", "x", 0}, {"2-7", "", 0}}, "0-1/ 2-11/", 10 * time.Second},
		"a newcomer with a problem":  {[]member{{"0-11", "", long}, {"", "x", 0}}, "0-11/ /", 3 * time.Second},
		"a problem that has cleared": {[]member{{"0-11", "", long}, {"", "", 0}}, "0-5/6-11 /", 0},
	} {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			state := balance.State{Now: now, RingUID: "ring", Partitions: 12, Table: table.Table{Epoch: 1}}
			problems := 0
			for i, m := range c.members {
				name := fmt.Sprint(i)
				holds, err := v1alpha1.ParsePartitionSet(m.holds)
				if err != nil {
					t.Fatal(err)
				}
				state.Table.Rows = append(state.Table.Rows, table.Row{Name: name, LeaseUID: types.UID(name), Partitions: holds})
				state.Leases = append(state.Leases, balance.Lease{
					Name: name, UID: types.UID(name), Duration: long, UnchangedSince: now, NotServing: m.problem,
					ServingChanged: now.Add(-m.age),
				})
				if m.problem != "" {
					problems++
				}
			}
			plan := balance.Next(state)
			var rows []string
			for _, row := range plan.Table.Rows {
				rows = append(rows, row.Partitions.String()+"/"+row.Releasing.String())
			}
			if got := strings.Join(rows, " "); got != c.want || len(plan.NotServing) != problems {
				t.Errorf("the table is %q, want %q; reported: %q", got, c.want, plan.NotServing)
			}
			if wake := plan.Wake.Sub(now) % long; wake != c.wake {
				t.Errorf("the next step is after %s, want %s", wake, c.wake)
			}
		})
	}
}
