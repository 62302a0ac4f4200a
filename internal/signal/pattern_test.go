package signal

import "testing"

func TestEveryRegexpCompiles(t *testing.T) {
	for _, re := range allRegexps {
		if re().String() == "" {
			t.Error("an empty expression")
		}
	}
}
