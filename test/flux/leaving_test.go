//go:build flux

package flux_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/signet-k8s/signet/test/testbed"
)

// A shard's label has a different owner in managedFields depending on how the object came by it.
func TestLabelsStayWhenTheRingIsDeleted(t *testing.T) {
	s := newSite(t)
	s.startShard(defaultShard)
	s.startShard("shard1")
	s.applyLeases()
	s.fleetRepo = s.git.newRepository("fleet")
	s.createRoot()
	source := func(name, shard, interval string) string {
		manifest := sourceManifest(fluxNamespace, name, s.fleetRepo.url, interval, "")
		if shard == "" {
			return manifest
		}
		return strings.Replace(manifest, "metadata: {", fmt.Sprintf("metadata: {labels: {%s: %s}, ", shardLabel, shard), 1)
	}

	s.changeFleet(map[string]string{"sources.yaml": source("older", "", "1h") + source("labelled", "shard1", "1h") +
		source("relabelled", "other", "1h") + source("edited", "other", "1h")})
	s.createRing(withNames("shard1"))
	s.changeFleet(map[string]string{"sources.yaml": source("older", "", "1h") + source("labelled", "shard1", "1h") +
		source("relabelled", "other", "1h") + source("edited", "other", "2h") + source("newer", "",
		"1h") + source("newer-labelled", "other", "1h")})
	// Git loses the labels, which Flux sees as no change, because its dry runs come back with them.
	s.changeFleet(map[string]string{"sources.yaml": source("older", "", "1h") + source("labelled", "", "1h") +
		source("relabelled", "", "1h") + source("edited", "", "2h") + source("newer", "", "1h") + source("newer-labelled", "",
		"1h")})
	for _, name := range []string{"labelled", "edited", "newer-labelled"} {
		var owners []string
		for _, entry := range s.list(gitRepositories)[fluxNamespace+"/"+name].GetManagedFields() {
			if strings.Contains(string(entry.FieldsV1.Raw), shardLabel) {
				owners = append(owners, entry.Manager)
			}
		}
		testbed.Equal(t, "owners of the label on "+name, fmt.Sprint(owners), "[kustomize-controller]")
	}

	s.kubectl("", "delete", "ring", "flux", "--timeout=2m")
	s.reapplyFleet()
	shards := s.shards(gitRepositories)
	testbed.Equal(t, "sources", len(shards), 7)
	for key, shard := range shards {
		testbed.Equal(t, "shard of "+key, shard, "shard1")
	}
}
