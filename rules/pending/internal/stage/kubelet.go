package stage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

const (
	// slowStart is how long a step of starting may take without a word before it counts as stuck.
	slowStart = 5 * time.Minute
	// slowPull is the same for pulling an image.
	slowPull = 30 * time.Minute
)

// A start is the question of why one bound pod does not run.
type start struct {
	Answer
	s      *snapshot.Snapshot
	pod    *snapshot.Pod
	node   *snapshot.Node
	status corev1.PodStatus
	events []*snapshot.Event
}

// A failure is a warning about the pod, from a container's status or from an event.
type failure struct {
	signal.StartFailure
	reason, message string
	// event is the event that says it or, for a status, the one that adds detail. It may be nil.
	event *snapshot.Event
	// current is set if a container's status says it, so that it holds now.
	current bool
}

// Kubelet says why a bound pod is still Pending. It always has a finding.
func Kubelet(s *snapshot.Snapshot, pod *snapshot.Pod) Answer {
	if pod.Terminating() {
		return NotPending(s, pod)
	}
	k := &start{s: s, pod: pod, node: s.Node(pod.NodeName), events: s.PodEvents(pod)}
	if pod.Status != nil {
		k.status = *pod.Status
	}
	// What a silent kubelet last wrote is out of date. One that says "not ready" still reports on its pods.
	node, silent := k.nodeDown()
	if silent {
		k.add(node)
		return k.Answer
	}
	k.containers()
	if len(k.Findings) == 0 {
		k.warnings()
	}
	k.add(node)
	if len(k.Findings) == 0 {
		k.add(cmp.Or(k.attachError(), k.slowInit()))
	}
	if len(k.Findings) == 0 {
		k.add(k.progress())
	}
	return k.Answer
}

// bound returns how long the pod has had its node.
func (k *start) bound() time.Duration {
	if c := k.pod.Condition(corev1.PodScheduled); c != nil && !c.LastTransitionTime.IsZero() {
		return k.s.Age(c.LastTransitionTime.Time)
	}
	if e := lastEvent(k.events, "Scheduled"); e != nil && !e.Last.IsZero() {
		return k.s.Age(e.Last)
	}
	return k.s.Age(cmp.Or(k.pod.Started, k.pod.Created, k.s.Now))
}

func (k *start) nodeDown() (d *draft, silent bool) {
	name := k.pod.NodeName
	if k.node == nil {
		if name == "" || !k.s.Knows(snapshot.KindNode, "", name) || k.s.Nodes.Len() == 0 {
			return nil, false
		}
		d = found(rules.NodeNotReady, rules.Certain, "node "+name+" does not exist", "It is bound to node %s, which does not exist.", name).cite(k.pod, "has nodeName %s", name)
		if w := k.s.WorkloadOf(k.pod); w != nil && w.Template.Spec.NodeName != "" {
			return d.offer(change.Change{
				Summary: "Remove nodeName from " + title(w), Tradeoff: "The scheduler then chooses the node.",
				Steps: []change.Step{change.Pods{Of: k.pod, Edit: func(t *corev1.PodTemplateSpec) { t.Spec.NodeName = "" }}},
			}), true
		}
		return d.advise("Wait a minute for Kubernetes to delete %s, or delete it yourself, so that it can be created again", k.pod.Name), true
	}
	ready := k.node.Condition(corev1.NodeReady)
	if ready == nil || ready.Status == corev1.ConditionTrue {
		return nil, false
	}
	silent = ready.Status == corev1.ConditionUnknown
	if !silent && k.s.Age(k.node.CreationTimestamp.Time) < slowStart {
		return nil, false // it is still joining
	}
	state := "is not ready"
	if silent {
		state = "has stopped reporting"
	}
	d = found(rules.NodeNotReady, rules.Certain, "node "+name+" "+state, "It is bound to node %s, which %s, so nothing starts it.", name, state).about(snapshot.RefOf(k.node))
	if ready.LastTransitionTime.IsZero() {
		d.cite(k.node, "is Ready=%s: %s", ready.Status, clause(cmp.Or(ready.Message, ready.Reason)))
	} else {
		d.cite(k.node, "has been Ready=%s for %s: %s", ready.Status, words.Duration(k.s.Age(ready.LastTransitionTime.Time)), clause(cmp.Or(ready.Message, ready.Reason)))
	}
	return d.offer(k.move("Repair or replace node " + name)...), silent
}

// move returns advice about the node and, where a controller would replace the pod elsewhere, the change that has it do so.
func (k *start) move(advice string) []change.Change {
	changes := []change.Change{change.Advice(advice, "")}
	if k.pod.Owner == nil || k.pod.Daemon() || k.pod.Mirror() || k.pod.Partial() || k.node == nil {
		return changes
	}
	ready := k.node.Condition(corev1.NodeReady)
	if k.pod.Owner.Kind == snapshot.KindStatefulSet && ready != nil && ready.Status == corev1.ConditionUnknown {
		return changes // its name stays taken until the kubelet confirms the deletion
	}
	c := change.Change{Summary: "Delete the pod, so that its replacement goes to another node", Tradeoff: "The node stays as it is."}
	if k.node.Ready() && !k.node.Spec.Unschedulable {
		c.Summary, c.Tradeoff = "Cordon "+k.node.Name+" and delete the pod, so that its replacement goes to another node", "The node takes no pod until it is uncordoned."
		c.Unchecked = "whether another node has the same fault cannot be seen from the cluster"
		c.Steps = []change.Step{change.Patch(k.node, func(n *corev1.Node) { n.Spec.Unschedulable = true })}
	}
	c.Steps = append(c.Steps, change.DeletePods([]*snapshot.Pod{k.pod}))
	if !k.node.Ready() {
		return []change.Change{c, changes[0]}
	}
	return append(changes, c)
}

// containers reports what the containers' statuses say is wrong, init containers first.
func (k *start) containers() {
	for i, c := range slices.Concat(k.status.InitContainerStatuses, k.status.ContainerStatuses) {
		var f failure
		if waiting := c.State.Waiting; waiting != nil {
			parsed, _ := signal.ParseKubelet(waiting.Reason, waiting.Message)
			f = failure{StartFailure: parsed, reason: waiting.Reason, message: waiting.Message, current: true}
		}
		switch isInit := i < len(k.status.InitContainerStatuses); {
		case f.Problem != "" && f.Problem != signal.CrashLoop:
			f.Container = c.Name
			k.add(k.describe(f))
		case isInit:
			k.add(k.initFails(c))
		}
	}
}

// The steps of starting a pod, in order.
const (
	stepVolumes = iota
	stepSandbox
	stepImage
	stepContainer
	stepRunning
)

func stepOf(f failure) int {
	switch {
	case f.Causes[0] == rules.VolumeMount || f.Volume != "" || f.reason == "FailedMount":
		return stepVolumes
	case f.Causes[0] == rules.ImagePull:
		return stepImage
	case f.Causes[0] == rules.ContainerConfig:
		return stepContainer
	case f.Causes[0] == rules.InitContainer:
		return stepRunning
	}
	return stepSandbox
}

// reached has the step that each event of progress shows the kubelet to have come to.
var reached = map[string]int{"Pulling": stepImage, "Pulled": stepContainer, "Created": stepContainer, "Started": stepRunning}

// warnings reports the warnings that no progress has followed, the most telling first.
func (k *start) warnings() {
	var open []failure
	for _, e := range k.events {
		if step, ok := reached[e.Reason]; ok {
			open = slices.DeleteFunc(open, func(f failure) bool { return stepOf(f) < step })
			continue
		}
		if e.Reason == "SuccessfulAttachVolume" {
			open = slices.DeleteFunc(open, func(f failure) bool {
				return timedOut(f) || (f.Problem == signal.MultiAttach || f.Problem == signal.AttachFailed) && strings.Contains(e.Message, `"`+f.Volume+`"`)
			})
			continue
		}
		parsed, ok := signal.ParseKubelet(e.Reason, e.Message)
		if !ok {
			continue
		}
		f := failure{StartFailure: parsed, reason: e.Reason, message: e.Message, event: e}
		// The kubelet checks the network before the volumes, so only that warning shows no progress.
		open = slices.DeleteFunc(open, func(old failure) bool {
			return stepOf(old) < stepOf(f) && e.Reason != "NetworkNotReady" || stepOf(old) == stepOf(f) && old.Volume == f.Volume && !vague(f)
		})
		open = append(open, f)
	}
	open = slices.DeleteFunc(open, k.overtaken)
	slices.Reverse(open)
	if telling := slices.DeleteFunc(slices.Clone(open), vague); len(telling) > 0 {
		open = telling
	} else if d := k.attachError(); d != nil {
		k.add(d)
		return
	}
	for _, f := range open[:min(len(open), 3)] {
		k.add(k.describe(f))
	}
}

// timedOut reports whether a warning only says that the kubelet is still waiting for volumes.
func timedOut(f failure) bool {
	return strings.Contains(f.message, "unmounted volumes=") && containsAny(f.message, "timed out waiting", "deadline exceeded")
}

// vague reports whether a warning is the kubelet's summary of an error that another one spells out.
func vague(f failure) bool {
	return timedOut(f) || f.Problem == signal.ImageFailed && !strings.Contains(f.message, "Failed to pull")
}

// overtaken reports whether the pod's status, or another object, shows that a warning no longer holds.
func (k *start) overtaken(f failure) bool {
	all := slices.Concat(k.status.InitContainerStatuses, k.status.ContainerStatuses)
	if stepOf(f) >= stepImage {
		return len(all) > 0 // a container's status would say it
	}
	sandbox := k.pod.Condition(corev1.PodReadyToStartContainers)
	switch {
	case sandbox != nil && sandbox.Status == corev1.ConditionTrue && (sandbox.LastTransitionTime.IsZero() || !f.event.Last.After(sandbox.LastTransitionTime.Time)):
		return true
	case slices.ContainsFunc(all, func(c corev1.ContainerStatus) bool { return c.State.Running != nil }):
		return true
	case f.reason == "NetworkNotReady":
		joining := k.node != nil && k.s.Age(k.node.CreationTimestamp.Time) < slowStart
		return joining || k.node != nil && k.node.Ready() && !f.event.Last.IsZero() && k.s.Age(f.event.Last) > slowStart
	}
	// A kubelet that has just begun to watch a ConfigMap or a Secret often misses it once.
	return strings.Contains(f.message, "failed to sync") && k.bound() < patience
}

// describe returns the finding for a failure, or nil if the objects show that it has passed.
func (k *start) describe(f failure) *draft {
	var d *draft
	switch f.Causes[0] {
	case rules.ImagePull:
		d = k.image(&f)
	case rules.ContainerConfig:
		d = k.config(f)
	case rules.VolumeMount:
		d = k.volume(f)
	case rules.InitContainer:
		d = k.initFailing(cmp.Or(f.Container, containerOf(f.event)), rules.Likely, "keeps failing", true)
	default:
		d = k.sandbox(f)
	}
	if d == nil {
		return nil
	}
	if f.current {
		d.cite(k.pod, "has container %s waiting with %s", f.Container, f.reason)
	}
	return d.quote(k.s, f.event)
}

// containerOf returns the container that an event is about, or "".
func containerOf(e *snapshot.Event) string {
	if e == nil {
		return ""
	}
	_, name, _ := strings.Cut(strings.TrimSuffix(e.FieldPath, "}"), "{")
	return name
}

// progress describes a pod about which nothing is known to be wrong.
func (k *start) progress() *draft {
	node, bound := cmp.Or(k.pod.NodeName, "its node"), k.bound()
	unread := k.lacks(k.s, snapshot.KindEvent, k.pod.Namespace)
	last := lastEvent(k.events, "Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume")
	quiet := bound
	if last != nil && !last.Last.IsZero() {
		quiet = k.s.Age(last.Last)
	}
	starting := func(brief, format string, args ...any) *draft {
		return found(rules.Starting, certainIf(!unread && quiet < patience && !k.pod.Partial()), brief, format, args...).
			cite(k.pod, "was bound to %s %s ago", node, words.Duration(bound))
	}
	if last != nil && last.Reason == "Pulling" {
		what := strings.ReplaceAll(strings.TrimPrefix(last.Message, "Pulling "), `"`, "")
		if quiet < slowPull {
			return starting("pulling its image", "It is on %s, which has been pulling %s for %s. Nothing has failed.", node, what, words.Duration(quiet))
		}
		return found(rules.ImagePull, rules.Likely, "the pull does not end", "%s has been pulling %s for %s without an error or an end.", node, what, words.Duration(quiet)).
			quote(k.s, last).offer(k.move("Check the disk of " + node + " and its link to the registry; one stuck pull holds up the node's others")...)
	}
	for _, c := range k.status.InitContainerStatuses {
		if c.State.Running != nil && !k.sidecarUp(c) {
			return starting("init container "+c.Name+" runs", "It is on %s, and its init container %s is running. Nothing has failed.", node, c.Name)
		}
	}
	seen := len(k.status.ContainerStatuses)+len(k.status.InitContainerStatuses) > 0 || last != nil || k.pod.Partial()
	switch {
	case quiet < time.Minute || !unread && (quiet < patience || seen && quiet < slowStart):
		return starting("starting", "It has been on %s for %s, and is starting. Nothing has failed.", node, words.Duration(bound))
	case !seen:
		return found(rules.Unknown, rules.Likely, "the kubelet has not reported it", "It has been on %s for %s, and the kubelet there has not reported on it.", node, words.Duration(bound)).
			cite(k.pod, "has no container statuses").offer(k.move("Read the kubelet's log on " + node)...)
	}
	d := found(rules.Unknown, rules.Likely, "no word from the kubelet", "It has been on %s for %s without starting, and no warning says why.", node, words.Duration(bound)).
		cite(k.pod, "is Pending").quote(k.s, last)
	if c := k.pod.Condition(corev1.PodReadyToStartContainers); c != nil && c.Status == corev1.ConditionFalse {
		d.say("Its sandbox is not up, which points to a volume or the network.")
	}
	return d.offer(k.move("Read the kubelet's log on " + node)...)
}
