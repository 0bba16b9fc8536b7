package checker

import "github.com/signet-k8s/signet/test/chaos/history"

// checkShares relies on a Pod running one process at a time. Of two that hold partitions, one is therefore dead.
func checkShares(records []history.Record, verdict *Verdict) {
	pods := map[string]string{}
	for _, r := range ofType(records, history.Started) {
		pods[r.Process] = r.Name
	}
	for _, table := range ofType(records, history.Granted) {
		holders := map[string]string{}
		for _, process := range table.Holders {
			if other, taken := holders[pods[process]]; taken && other != process {
				verdict.add(OneShare, "at %s, %s and %s both had partitions for Pod %s", clock(table.At), other, process,
					pods[process])
			}
			holders[pods[process]] = process
		}
	}
}
