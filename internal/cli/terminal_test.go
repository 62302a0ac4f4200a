package cli

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgress(t *testing.T) {
	for _, tt := range []struct {
		name     string
		terminal bool
		took     time.Duration
		want     string
	}{
		{"a quick answer shows none", true, progressDelay - time.Millisecond, ""},
		{"a slow one shows a line, then erases it", true, progressDelay + time.Millisecond, eraseLine + "Reading pods: 500 (1s)" + eraseLine},
		{"a pipe gets none", false, time.Minute, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out bytes.Buffer
				p := startProgress(&out, true)
				if tt.terminal {
					p.start()
				}
				p.update("pods", 500)
				time.Sleep(tt.took)
				p.stop()
				time.Sleep(time.Minute)
				if out.String() != tt.want {
					t.Errorf("got %q, want %q", out.String(), tt.want)
				}
			})
		})
	}
}
