package checker

import (
	"testing"

	"github.com/signet-k8s/signet/test/chaos/history"
)

func TestShares(t *testing.T) {
	for name, c := range map[string]struct {
		holders []string
		want    Rule
	}{
		"two Pods":                  {[]string{"restarted", "other"}, ""},
		"two Leases of one process": {[]string{"dead", "dead"}, ""},
		"two processes of one Pod":  {[]string{"dead", "other", "restarted"}, OneShare},
	} {
		t.Run(name, func(t *testing.T) {
			verdict, _ := History(records{
				{Type: history.Started, Process: "dead", Name: "p"}, {Type: history.Started, Process: "other", Name: "q"},
				{Type: history.Started, Process: "restarted", Name: "p"}, {Type: history.Granted, Holders: c.holders},
			})
			requireOnly(t, verdict, c.want)
		})
	}
}
