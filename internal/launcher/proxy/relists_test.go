package proxy

import (
	"net/url"
	"testing"
	"time"
)

func TestOnlyAnInformerThatKeepsStartingOverIsReported(t *testing.T) {
	const pause = 10 * time.Second
	for name, c := range map[string]struct {
		query string
		// watchLasts is the length of a watch before each list, if there is one.
		watchLasts     time.Duration
		watching, want bool
	}{
		"an informer that never gets to watch":  {query: "resourceVersion=0&limit=500", want: true},
		"an informer whose watches end at once": {query: "resourceVersion=7", watchLasts: time.Second, want: true},
		"one that has recovered":                {query: "resourceVersion=0&limit=500", watching: true},
		"one whose watches expire":              {query: "resourceVersion=7", watchLasts: pause},
		"live reads":                            {query: "limit=500"},
		"polling":                               {query: "resourceVersion=0"},
	} {
		t.Run(name, func(t *testing.T) {
			params, err := url.ParseQuery(c.query)
			if err != nil {
				t.Fatal(err)
			}
			r, now := relists{}, time.Now()
			for range 2 * fewestRelists {
				now = now.Add(pause)
				if c.watchLasts > 0 {
					r.watched("tasks", now.Add(-c.watchLasts), now)
				}
				r.listed("tasks", params, now)
			}
			if got := !r.since(map[string]bool{"tasks": c.watching}, now).IsZero(); got != c.want {
				t.Errorf("reported: %t, want %t", got, c.want)
			}
			if !r.since(nil, now.Add(2*longestReconnect)).IsZero() || len(r) > 0 {
				t.Errorf("an informer that has stopped is still known: %v", r)
			}
		})
	}
}
