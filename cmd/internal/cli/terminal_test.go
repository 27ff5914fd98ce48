package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	for work, want := range map[time.Duration]string{
		progressDelay / 2:                  "",
		progressDelay + progressInterval/2: eraseLine + "1 of 2" + eraseLine,
	} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := newProgress(&out, "starting")
			p.set("1 of 2")
			time.Sleep(work)
			p.stop()
			time.Sleep(time.Minute)
			if out.String() != want {
				t.Errorf("after %v: got %q, want %q", work, out.String(), want)
			}
		})
	}
}
