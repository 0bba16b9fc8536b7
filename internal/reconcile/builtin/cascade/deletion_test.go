package cascade

import (
	"testing"
	"time"
)

func TestAnOldListIsTakenOnlyIfNoChangeCanHaveBeenMissed(t *testing.T) {
	for name, c := range map[string]struct {
		age                      time.Duration
		isFlat, changed, isTaken bool
	}{
		"new, deep and changed": {age: time.Second, changed: true, isTaken: true},
		"old and flat":          {age: time.Minute, isFlat: true, isTaken: true},
		"old, flat and changed": {age: time.Minute, isFlat: true, changed: true},
		"old and deep":          {age: time.Minute},
	} {
		d := &Deletion{}
		d.list.Store(&List{made: time.Now().Add(-c.age), isFlat: c.isFlat})
		d.changed.Store(c.changed)
		if list, _ := d.TakeList(); (list != nil) != c.isTaken {
			t.Errorf("%s: taken is %t, want %t", name, list != nil, c.isTaken)
		}
	}
}
