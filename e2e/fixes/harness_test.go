package fixes

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/e2e/internal/tools"
	"example.com/why-pending/rules"
)

var (
	all     = flag.Bool("all", false, "run every situation and recorded case, and every checked fix of each")
	version = flag.String("kubernetes", string(tools.Newest), "the minor version of Kubernetes")
)

// fixPatience covers a rollout in which the scheduler, whose retries the lab shortens to 35 seconds, needs a few of them.
const fixPatience = 150 * time.Second

// A bench is a cluster in which situations are built, one at a time.
type bench struct {
	*lab.Cluster
	reader *lab.User
	// flags are added to every question.
	flags []string
	// fixes, undos and causes tally what has worked.
	fixes, undos int
	causes       []rules.ID
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{}
	t.Cleanup(func() {
		slices.Sort(b.causes)
		t.Logf("%d fixes and %d undos worked, for the causes %s", b.fixes, b.undos, slices.Compact(b.causes))
	})
	return b
}

// start gives the bench a new cluster, which holds the objects before its scheduler and its controllers begin.
func (b *bench) start(t *testing.T, options lab.Options, objects ...lab.Object) {
	t.Helper()
	if b.Cluster != nil {
		b.Stop()
	}
	options.Version, options.Kubelet, options.Plugins = tools.Version(*version), true, true
	b.Cluster = lab.Start(t, options)
	if err := errors.Join(b.Put(t.Context(), objects...), b.StartControllers()); err != nil {
		t.Fatal(err)
	}
	b.StartScheduler(t)
	b.reader = b.User(t, lab.ReadEverything())
	startProvisioner(t, b.Client)
}

// A subject is a workload or a bare pod.
type subject struct{ namespace, kind, name string }

func (s subject) String() string { return s.kind + "/" + s.name }

// diagnose returns the most pressing report on a subject.
func (b *bench) diagnose(t *testing.T, s subject) (rules.Report, error) {
	t.Helper()
	result := b.reader.Kubectl(t, append([]string{"why-pending", "-n", s.namespace, s.String(), "-o", "json"}, b.flags...)...)
	var document struct{ Reports []rules.Report }
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil || len(document.Reports) == 0 {
		return rules.Report{}, fmt.Errorf("no report (%w): %s", err, result.Stderr)
	}
	return document.Reports[0], nil
}

// awaitCause returns the report once the cluster has come to rest with the subject blocked for one of the causes.
func (b *bench) awaitCause(t *testing.T, s subject, causes ...rules.ID) rules.Report {
	t.Helper()
	var report rules.Report
	err := b.Wait(t.Context(), 45*time.Second, func(context.Context) (err error) {
		b.awaitRest(t)
		if report, err = b.diagnose(t, s); err == nil && !slices.Contains(causes, report.Cause.ID) {
			err = fmt.Errorf("the cause is %s, not %s: %s", report.Cause.ID, causes, report.Cause.Summary)
		}
		return err
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, b.describe(t, s))
	}
	return report
}

// cloudCLI matches a command that needs a cloud.
var cloudCLI = regexp.MustCompile(`(^|&& )(az|aws|eksctl|gcloud) `)

func runnable(fix rules.Fix) bool {
	return fix.Checked && fix.Command != "" && !cloudCLI.MatchString(fix.Command)
}

// tryFixes runs the first fix of the report that build returns and, with -all, each other checked one on a new build.
// Unless optional is set, the first fix that has a command must be checked, or else the first of all, which is then for a person to do.
func (b *bench) tryFixes(t *testing.T, optional bool, build func(*testing.T) (subject, rules.Report)) {
	t.Helper()
	s, report := build(t)
	first := max(0, slices.IndexFunc(report.Fixes, func(f rules.Fix) bool { return f.Command != "" }))
	if !optional && (len(report.Fixes) == 0 || !report.Fixes[first].Checked) {
		t.Fatalf("the first command is not checked: %+v\n%s", report.Fixes, b.describe(t, s))
	}
	used := false
	for i, fix := range report.Fixes {
		if !runnable(fix) || used && !*all {
			continue
		}
		t.Run(fmt.Sprint("fix ", i+1), func(t *testing.T) {
			if used {
				var again rules.Report
				if s, again = build(t); i >= len(again.Fixes) || !runnable(again.Fixes[i]) {
					t.Skip("the pods were placed otherwise this time, and the fix is not offered")
				}
				fix = again.Fixes[i]
			}
			used = true
			b.prove(t, s, fix)
			b.causes = append(b.causes, report.Cause.ID)
		})
	}
}

func (b *bench) prove(t *testing.T, s subject, fix rules.Fix) {
	t.Helper()
	t.Logf("%s\n%s\n%s", fix.Summary, fix.Command, fix.Outcome)
	before := b.settings(t, s.namespace)
	if err := b.execute(t, s, fix.Command, fixPatience); err != nil {
		t.Fatalf("%v\n%s", err, b.describe(t, s))
	}
	b.fixes++
	if fix.Undo == "" {
		return
	}
	b.Admin.Sh(t, fix.Undo).OK(t)
	after := b.settings(t, s.namespace)
	if diff := cmp.Diff(before, after); diff != "" {
		t.Fatalf("after %s (-before +after):\n%s", fix.Undo, diff)
	}
	b.undos++
}

// execute runs a command as printed, and returns an error unless every replica of the subject then runs.
func (b *bench) execute(t *testing.T, s subject, command string, patience time.Duration) error {
	t.Helper()
	if result := b.Admin.Sh(t, command); result.Status != 0 {
		return fmt.Errorf("the command ended with status %d: %s", result.Status, result.Stderr)
	}
	return b.Wait(t.Context(), patience, func(ctx context.Context) error { return b.complete(ctx, s) })
}

// describe returns what a person would look at after a failure.
func (b *bench) describe(t *testing.T, s subject) string {
	t.Helper()
	return b.Admin.Kubectl(t, "get", "pods", "-n", s.namespace, "-o", "wide").Stdout +
		b.reader.Kubectl(t, append([]string{"why-pending", "-n", s.namespace, s.String()}, b.flags...)...).Stdout
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := t.TempDir() + "/" + name
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
