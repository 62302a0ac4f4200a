package shell_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.com/why-pending/internal/shell"
)

func TestAShellReadsTheSameWords(t *testing.T) {
	sh, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("no POSIX shell")
	}
	words := []string{"web-1", "", "a b", "it's", `"$HOME"`, "`echo a`", "$(echo a)", "a;b", "a|b&", "*", "~", "#a", "a=b", `\`, `{"a":["b",1]}`, "né"}
	out, err := exec.CommandContext(t.Context(), sh, "-c", `printf '%s\n' `+shell.Join(words...)).Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"); err != nil || !slices.Equal(got, words) {
		t.Errorf("read back %q (%v), want %q", got, err, words)
	}
}

func TestQuote(t *testing.T) {
	for word, want := range map[string]string{
		"--context=prod": "--context=prod",
		"a\nb":           `'a\u000ab'`,
		"\x1b[2J":        `'\u001b[2J'`,
		"a\u202eb":       `'a\u202eb'`,
		"a\U000e0041":    `'a\udb40\udc41'`,
	} {
		if got := shell.Quote(word); got != want {
			t.Errorf("Quote(%q) = %s, want %s", word, got, want)
		}
	}
}
