// Package testcluster gives tests snapshots: from YAML written in the test, and from the recorded cases.
package testcluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/why-pending/internal/gather/files"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/rules"
)

// Now is the time of a snapshot from Load.
var Now = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

// Load returns the snapshot of a whole cluster, given as YAML documents or a List, at Now.
func Load(t testing.TB, documents ...string) *snapshot.Snapshot {
	t.Helper()
	// This Namespace marks the input as a dump, in which a kind that is lacking has no objects.
	text := "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}\n---\n" + strings.Join(documents, "\n---\n")
	saved, err := files.Read(t.Context(), []files.Input{{Name: "cluster.yaml", Reader: strings.NewReader("---\n" + text)}}, Now)
	if err != nil {
		t.Fatal(err)
	}
	saved.Context.Now = Now
	return saved.Snapshot()
}

// A Question is what a case asks, and the model-labelled answer.
type Question struct {
	Name     string     `json:"-"`
	Command  string     `json:"command"`
	Args     []string   `json:"args"`
	At       time.Time  `json:"at"`
	Causes   []rules.ID `json:"cause"`
	Mentions []string   `json:"mentions"`
	// Cluster and Log are paths. Log is empty if the case has none.
	Cluster, Log string `json:"-"`
}

// Namespace returns the value of -n, or "".
func (q Question) Namespace() string {
	if len(q.Args) > 1 && q.Args[0] == "-n" {
		return q.Args[1]
	}
	return ""
}

// Subject returns the last argument: a pod, TYPE/NAME or a node.
func (q Question) Subject() string { return q.Args[len(q.Args)-1] }

// casesDir is found from the folder in which go test starts a test, before the test can leave it.
var casesDir = func() string {
	dir, _ := os.Getwd()
	for {
		cases := filepath.Join(dir, "fixtures", "testdata", "cases")
		if _, err := os.Stat(cases); err == nil || dir == filepath.Dir(dir) {
			return cases
		}
		dir = filepath.Dir(dir)
	}
}()

// Questions returns the cases whose names match a glob, such as "sched-*".
func Questions(t testing.TB, pattern string) []Question {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(casesDir, pattern, "case.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no case matches %q: %v", pattern, err)
	}
	var questions []Question
	for _, path := range paths {
		dir := filepath.Dir(path)
		q := Question{Name: filepath.Base(dir), Cluster: filepath.Join(dir, "cluster.jsonl.gz")}
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &q)
		}
		if err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Join(dir, "autoscaler.log.gz")); err == nil {
			q.Log = filepath.Join(dir, "autoscaler.log.gz")
		}
		questions = append(questions, q)
	}
	return questions
}

// Case returns the snapshot of the case of that name, at its time and with its log.
func Case(t testing.TB, name string) *snapshot.Snapshot {
	t.Helper()
	return Questions(t, name)[0].Snapshot(t)
}

// Snapshot reads the case.
func (q Question) Snapshot(t testing.TB) *snapshot.Snapshot {
	t.Helper()
	saved, err := files.Read(t.Context(), []files.Input{{Name: q.Cluster}}, q.At)
	if err != nil {
		t.Fatal(err)
	}
	saved.Context.Now = q.At
	if q.Log != "" {
		text, err := files.Text(files.Input{Name: q.Log})
		if err != nil {
			t.Fatal(err)
		}
		defer text.Close()
		log, err := signal.ReadLog(text, q.At)
		if err != nil {
			t.Fatal(err)
		}
		saved.Context.Log = &log
	}
	return saved.Snapshot()
}
