package quarantine

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/signet-k8s/signet/api/v1alpha1"
	"github.com/signet-k8s/signet/internal/ring/ringstatus"
	"github.com/signet-k8s/signet/internal/stamp"
	"github.com/signet-k8s/signet/internal/text"
)

const (
	// An edit ends a first quarantine at once. Later ones last this long first, doubling, so that a stream of edits cannot
	// keep members crashing.
	shortestRepeat, longestRepeat = 15 * time.Second, 15 * time.Minute
	namesInMessage                = 10
)

// sighting is a suspect as it has just been read.
type sighting struct {
	exists, hasLabel, deleting bool
	digest                     string
}

// next returns the next state of a suspect that is held, and whether its object is to get the label.
func next(s v1alpha1.Suspect, seen sighting, now time.Time) (_ v1alpha1.Suspect, addLabel bool) {
	// The label goes when the object is deleted or replaced, and when it is released by hand.
	isChanged := s.Digest != seen.digest || (s.Labelled && !seen.hasLabel)
	switch {
	case !seen.exists:
		s.Release(now)
	case s.Digest == "":
		s.Digest = seen.digest // The label waits until this is saved, or an edit that follows it could be missed.
	case isChanged && !now.Before(s.Since.Add(editWait(s))):
		s.Release(now)
	case seen.hasLabel:
		s.Labelled = true
	default:
		// The backfill would take the label off an object that is being deleted. The Ring's status alone holds that back.
		addLabel = s.Object != nil && !seen.deleting && !s.Labelled
	}
	return s, addLabel
}

// isLeftOver reports whether a label is the server's own, from a quarantine that has ended.
func isLeftOver(value string, name v1alpha1.ObjectName, suspects []v1alpha1.Suspect) bool {
	return (value == v1alpha1.ReasonCrashes || value == v1alpha1.ReasonBlocks) &&
		!slices.ContainsFunc(suspects, func(s v1alpha1.Suspect) bool { return s.IsHeld() && s.Is(name) })
}

func editWait(s v1alpha1.Suspect) time.Duration {
	if s.Quarantines < 2 {
		return 0
	}
	return min(shortestRepeat<<min(s.Quarantines-2, 8), longestRepeat)
}

// digestOf changes with what users set on an object, and not with its status or Signet's stamps. The object must have
// its whole body. The UID is hashed in, so that the result says nothing of a Secret's content.
func digestOf(obj *stamp.Object) string {
	ofSignet := func(key, _ string) bool { return strings.Contains(key, v1alpha1.Domain+"/") }
	labels, annotations, body := map[string]string{}, map[string]string{}, map[string]any{}
	maps.Copy(labels, obj.Labels)
	maps.Copy(annotations, obj.Annotations)
	maps.Copy(body, obj.Body)
	maps.DeleteFunc(labels, ofSignet)
	maps.DeleteFunc(annotations, ofSignet)
	delete(body, "metadata")
	delete(body, "status")
	content, _ := json.Marshal([]any{obj.UID, obj.Deleting(), labels, annotations, body}) // It was read from JSON.
	return digest(string(content))
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:6])
}

// entry is something in quarantine, as the condition and Events name it.
type entry struct {
	// object is nil for a partition.
	object       *v1alpha1.ObjectName
	name, reason string
}

var explanations = map[string]string{
	v1alpha1.ReasonCrashes:     "crashes its holders",
	v1alpha1.ReasonBlocks:      "blocks its holders",
	v1alpha1.ReasonUndecodable: "cannot be decoded",
	v1alpha1.ReasonRequested:   "is held by hand",
}

func (e entry) String() string { return e.name + " " + explanations[e.reason] }

// entriesOf lists what the status has in quarantine, and then the other objects that have the label.
func entriesOf(suspects []v1alpha1.Suspect, labelled []v1alpha1.ObjectName) (entries []entry) {
	for _, s := range suspects {
		if s.State == v1alpha1.Quarantined {
			entries = append(entries, entry{s.Object, s.String(), s.Reason})
		}
	}
	for _, name := range labelled {
		isListed := func(s v1alpha1.Suspect) bool { return s.Is(name) && s.State == v1alpha1.Quarantined }
		if !slices.ContainsFunc(suspects, isListed) {
			entries = append(entries, entry{&name, name.String(), v1alpha1.ReasonRequested})
		}
	}
	return entries
}

func setCondition(ring *v1alpha1.Ring, entries []entry) {
	if len(entries) == 0 {
		meta.RemoveStatusCondition(&ring.Status.Conditions, v1alpha1.ConditionQuarantined)
		return
	}
	var clauses []string
	for _, e := range entries[:min(len(entries), namesInMessage)] {
		clauses = append(clauses, e.String())
	}
	ringstatus.SetCondition(ring, v1alpha1.ConditionQuarantined, true, entries[0].reason,
		"Nobody works on these: "+text.JoinClauses(clauses, len(entries)))
}
