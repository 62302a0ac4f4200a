// Package watch tests --watch and --what-if through kubectl, against a real control plane.
package watch

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/why-pending/e2e/internal/lab"
	"example.com/why-pending/explain"
	"example.com/why-pending/rules"
)

// A session is a running kubectl whose lines are read as they come.
type session struct {
	t      *testing.T
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	stderr bytes.Buffer
	seen   []string
}

func begin(t *testing.T, user *lab.User, args ...string) *session {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	s := &session{t: t, cmd: user.Command(ctx, "kubectl", args...)}
	s.cmd.Stderr = &s.stderr
	out, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = s.cmd.Wait() // status has seen how it ended, if that matters
	})
	s.lines = bufio.NewScanner(out)
	s.lines.Buffer(nil, 1<<20)
	return s
}

// await reads on to a line that matches.
func (s *session) await(pattern string) {
	s.t.Helper()
	for s.lines.Scan() {
		if s.seen = append(s.seen, s.lines.Text()); regexp.MustCompile(pattern).MatchString(s.lines.Text()) {
			return
		}
	}
	_ = s.cmd.Wait() // for its stderr
	s.t.Fatalf("no line matches %q:\n%s\n%s", pattern, strings.Join(s.seen, "\n"), &s.stderr)
}

// ends reads to the end, and checks the exit status.
func (s *session) ends(status int) {
	s.t.Helper()
	for s.lines.Scan() {
		s.seen = append(s.seen, s.lines.Text())
	}
	if err := s.cmd.Wait(); s.cmd.ProcessState.ExitCode() != status {
		s.t.Fatalf("ended with %v, want status %d:\n%s\n%s", err, status, strings.Join(s.seen, "\n"), &s.stderr)
	}
}

func decode(t *testing.T, document string) explain.Answer {
	t.Helper()
	var a explain.Answer
	if err := json.Unmarshal([]byte(document), &a); err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	return a
}

// stuck creates a cordoned node and a pod that can only run there, both of that name.
func stuck(t *testing.T, c *lab.Cluster, name string) {
	t.Helper()
	node, spec := lab.Node(name, "2", "4Gi", map[string]string{"for": name}), lab.PodSpec("100m", "64Mi")
	node.Spec.Unschedulable, spec.NodeSelector = true, map[string]string{"for": name}
	c.Create(t, node, lab.Pod("default", name, spec))
	c.WaitForPod(t, "default", name, lab.Decided)
}

func TestWatch(t *testing.T) {
	c := lab.Start(t, lab.Options{Scheduler: true, Controllers: true, Kubelet: true, Plugins: true, Audit: true})
	reader := c.User(t, lab.ReadEverything())

	t.Run("the timeline ends when the pod runs", func(t *testing.T) {
		stuck(t, c, "text")
		s := begin(t, reader, "why-pending", "text", "--watch")
		s.await(`^default/text is blocked by cordoned nodes`)
		c.Admin.Kubectl(t, "uncordon", "text").OK(t)
		s.await(`^\d\d:\d\d:\d\d  default/text is not Pending`)
		s.ends(0)
	})

	t.Run("an answer that stays is printed once, and no list is repeated", func(t *testing.T) {
		stuck(t, c, "quiet")
		user := c.User(t, lab.ReadEverything())
		s := begin(t, user, "why-pending", "quiet", "--watch", "--timeout=12s", "-o", "json")
		s.await(`node-cordoned`)
		for _, value := range []string{"1", "2", "3"} {
			c.Admin.Kubectl(t, "label", "--overwrite", "pod", "quiet", "noise="+value).OK(t)
		}
		s.ends(1)
		if len(s.seen) != 1 || !strings.Contains(s.stderr.String(), "Still blocked") {
			t.Errorf("printed %d documents, want 1:\n%s\n%s", len(s.seen), strings.Join(s.seen, "\n"), &s.stderr)
		}
		verbs := map[string]int{}
		for _, r := range user.Requests(t) {
			if r.Resource == "nodes" {
				verbs[r.Verb]++
			}
		}
		if verbs["watch"] == 0 || verbs["list"] > 2 {
			t.Errorf("requests for nodes: %v, want a watch and at most two lists", verbs)
		}
	})

	t.Run("a change during a dropped connection is not missed", func(t *testing.T) {
		stuck(t, c, "dropped")
		relay := startRelay(t, reader.Config.Host)
		s := begin(t, reader, "why-pending", "dropped", "--watch", "-o", "json", "--server", relay.url())
		s.await(`node-cordoned`)
		relay.setDown(true)
		c.Admin.Kubectl(t, "uncordon", "dropped").OK(t)
		c.WaitForPod(t, "default", "dropped", lab.Running)
		relay.setDown(false)
		s.ends(0)
		var last explain.Answer
		for _, line := range s.seen {
			last = decode(t, line)
		}
		if last.Verdict != rules.OK || last.Reports[0].Cause.ID != rules.NotPending {
			t.Errorf("the last document is %s", s.seen[len(s.seen)-1])
		}
	})

	t.Run("a pod that its fix replaces is followed to its workload", func(t *testing.T) {
		c.Create(t, lab.Node("roomy", "2", "4Gi", nil), lab.Deployment("default", "web", 1, lab.PodSpec("64", "64Mi")))
		var pod string
		c.Eventually(t, func(ctx context.Context) error {
			pods, err := c.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
			if err != nil || len(pods.Items) == 0 {
				return errors.Join(err, errors.New("web has no pod yet"))
			}
			pod = pods.Items[0].Name
			return nil
		})
		c.WaitForPod(t, "default", pod, lab.Decided)
		s := begin(t, reader, "why-pending", pod, "--watch")
		s.await(`blocked by a request that no node can hold`)
		c.Admin.Kubectl(t, "set", "resources", "deploy/web", "--requests=cpu=100m").OK(t)
		s.await(`^\d\d:\d\d:\d\d  .*default/web.* is not Pending`)
		s.ends(0)
	})

	t.Run("a bare pod that is deleted is an error", func(t *testing.T) {
		stuck(t, c, "bare")
		s := begin(t, reader, "why-pending", "bare", "--watch")
		s.await(`is blocked`)
		c.Admin.Kubectl(t, "delete", "pod", "bare").OK(t)
		if s.ends(2); !strings.Contains(s.stderr.String(), `pod "bare" was deleted`) {
			t.Errorf("stderr: %s", &s.stderr)
		}
	})

	t.Run("the timeline ends when the node is gone", func(t *testing.T) {
		c.Create(t, lab.Node("leaving", "2", "4Gi", nil))
		s := begin(t, reader, "why-not-scaled-down", "leaving", "--watch")
		s.await(`leaving is blocked`)
		c.Admin.Kubectl(t, "delete", "node", "leaving").OK(t)
		s.await(`^\d\d:\d\d:\d\d  leaving is gone`)
		s.ends(0)
	})
}
