package webhook

import (
	"encoding/base64"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"
)

var contentType = []string{"application/json"}

// response is the answer to a review. It is written out directly, as the review is read.
type response struct {
	patch    []byte
	warnings []string
	// refusal denies the request, unless it is empty.
	refusal string
}

// appendReview appends the AdmissionReview that answers the request with that UID.
func (r response) appendReview(text []byte, uid types.UID) []byte {
	text = append(text, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":`...)
	text = gjson.AppendJSONString(text, string(uid))
	if r.refusal == "" {
		text = append(text, `,"allowed":true`...)
	} else {
		text = append(text, `,"allowed":false,"status":{"code":500,"message":`...)
		text = append(gjson.AppendJSONString(text, r.refusal), '}')
	}
	if r.patch != nil {
		text = append(text, `,"patchType":"JSONPatch","patch":"`...)
		text = append(base64.StdEncoding.AppendEncode(text, r.patch), '"')
	}
	if len(r.warnings) > 0 {
		text = append(text, `,"warnings":[`...)
		for _, warning := range r.warnings {
			text = append(gjson.AppendJSONString(text, warning), ',')
		}
		text[len(text)-1] = ']'
	}
	return append(text, "}}"...)
}
