package placement

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/signet-k8s/signet/api/v1alpha1"
)

// Validate checks the rules of a Ring's placement that reach across fields.
func Validate(ring *v1alpha1.Ring) (problems field.ErrorList) {
	members, pools := ring.Spec.Members, field.NewPath("spec", "placement", "pools")
	named := members.Type == v1alpha1.MembersNamed
	invalid := func(path *field.Path, value, format string, args ...any) {
		problems = append(problems, field.Invalid(path, value, fmt.Sprintf(format, args...)))
	}
	poolOfKey, poolOfShard, percent := map[string]string{}, map[string]string{}, int32(0)
	for i, pool := range poolsOf(ring) {
		percent += pool.Percent
		if percent > 100 && pool.Percent > 0 {
			invalid(pools.Index(i).Child("percent"), fmt.Sprint(pool.Percent), "brings the pools to %d%%", percent)
		}
		for j, key := range pool.Keys {
			if other := poolOfKey[key]; other != "" {
				invalid(pools.Index(i).Child("keys").Index(j), key, "is already in pool %s", other)
				continue
			}
			poolOfKey[key] = pool.Name
			if int(ring.Spec.Partitions)+len(poolOfKey) == v1alpha1.MaxPartitions+1 {
				invalid(pools.Index(i).Child("keys").Index(j), key, "spec.partitions and the pinned keys must add up to at most %d",
					v1alpha1.MaxPartitions)
			}
		}
		if named && len(pool.Names) == 0 {
			problems = append(problems, field.Required(pools.Index(i).Child("names"),
				"a pool of a Named ring has no other way to get shards"))
		}
		if !named && members.Type != v1alpha1.MembersLeases && pool.WhenEmpty == v1alpha1.EmptyPoolWait {
			invalid(pools.Index(i).Child("whenEmpty"), string(pool.WhenEmpty),
				"is not for a Builtin ring, where objects with no holder could not be deleted")
		}
		for j, shard := range pool.Names {
			if path := pools.Index(i).Child("names").Index(j); !named {
				invalid(path, shard, "is only for members.type Named: other members name their pool themselves")
			} else if other := poolOfShard[shard]; other != "" {
				invalid(path, shard, "is already in pool %s", other)
			}
			poolOfShard[shard] = pool.Name
		}
	}
	if n := len(ShardNames(ring)); n > v1alpha1.MaxMembers {
		invalid(pools, fmt.Sprint(n), "their names and members.names must add up to at most %d shards", v1alpha1.MaxMembers)
	}
	for _, shard := range slices.Sorted(maps.Keys(members.Weights)) {
		if path := field.NewPath("spec", "members", "weights"); !named {
			invalid(path, shard, "is only for type Named: other members state their weight themselves")
		} else if len(members.Names) > 0 && !slices.Contains(members.Names, shard) && poolOfShard[shard] == "" {
			invalid(path, shard, "is not the name of a shard")
		}
	}
	return problems
}

// ShardNames returns the shards of a Ring that lists them, including those that only its pools list.
func ShardNames(ring *v1alpha1.Ring) []string {
	if len(ring.Spec.Members.Names) == 0 {
		return nil
	}
	names := slices.Clone(ring.Spec.Members.Names)
	for _, pool := range poolsOf(ring) {
		for _, shard := range pool.Names {
			if !slices.Contains(names, shard) {
				names = append(names, shard)
			}
		}
	}
	return names
}
