package pending

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// A hint is something that was said or shown, with the causes that it leaves open, likeliest first.
type hint struct {
	// said is a sentence.
	said   string
	causes []rules.ID
	// taint is the one that it names, if any.
	taint string
}

func leaves(said string, causes ...rules.ID) hint { return hint{said: said, causes: causes} }

// A remark is a message of any program but the scheduler.
type remark struct {
	signal.Classification
	text      string
	first, at time.Time
}

var speakers = map[signal.Program]string{
	signal.ClusterAutoscaler: "Cluster Autoscaler", signal.Karpenter: "Karpenter", signal.Kubelet: "The kubelet",
	signal.Cloud: "The cloud", signal.Admission: "The API server", signal.VolumeController: "The volume controller",
}

func (r *remark) open() []rules.ID {
	return slices.DeleteFunc(r.For(signal.WhyPending), func(id rules.ID) bool { return id == rules.Unknown })
}

func (r *remark) says(quoted string) string { return speakers[r.Program] + " says " + quoted + "." }

// launchFailure reports whether the remark tells what became of a node that was asked for.
func (r *remark) launchFailure() bool {
	return r.Fact.Cloud != nil || slices.Contains([]signal.Kind{signal.ScaleUpTimedOut, signal.ClaimTimedOut, signal.UnregisteredRemoved}, r.Fact.Kind)
}

// hints returns what points at a cause, the weightiest first. An autoscaler outranks the scheduler, since it speaks of a new node.
func (q *inquiry) hints() ([]hint, []rules.Evidence) {
	hints, evidence := q.heard()
	if q.refusal == nil {
		return append(hints, q.readSilence(len(evidence) > 0)...), evidence
	}
	if len(hints) == 0 {
		hints = q.readRefusal(len(evidence) == 0)
	}
	tally, _, _ := strings.Cut(q.refusal.text, " preemption:")
	return hints, append(evidence, saying(signal.Scheduler, strings.TrimSuffix(tally, " no new claims to deallocate,")))
}

// heard returns the hints of every program but the scheduler.
func (q *inquiry) heard() (hints []hint, evidence []rules.Evidence) {
	own := q.remarksOn(snapshot.RefOf(q.pod))
	remarks := q.weigh(own)
	for _, r := range remarks {
		hints, evidence = append(hints, q.readRemark(r, own)...), append(evidence, saying(r.Program, r.text))
	}
	if len(remarks) == 0 && len(own) > 0 {
		evidence = append(evidence, saying(own[0].Program, own[0].text))
	}
	return hints, evidence
}

func saying(program signal.Program, text string) rules.Evidence {
	return rules.Evidence{Source: string(program), Fact: "says: " + words.Clip(text, 200)}
}

// remarksOn returns the events about an object, the latest first.
func (q *inquiry) remarksOn(ref snapshot.Ref) []*remark {
	events := q.s.EventsOn(ref, "")
	if ref.Kind == snapshot.KindPod {
		events = q.s.PodEvents(q.pod)
	}
	var remarks []*remark
	for _, e := range slices.Backward(events) {
		if c, ok := signal.Classify(e.Reason + " " + e.Message); ok && c.Program != signal.Scheduler {
			remarks = append(remarks, &remark{c, e.Message, e.First, e.Last})
		}
	}
	return remarks
}

// remarksAround returns what may bear on the pod and is not among its events, the latest first: the log's lines about
// it or about no pod, and the events of its NodeClaims and of Cluster Autoscaler's status.
func (q *inquiry) remarksAround(own []*remark) []*remark {
	remarks := q.remarksOn(snapshot.Ref{Kind: snapshot.KindConfigMap, Namespace: "kube-system", Name: snapshot.AutoscalerStatus})
	for _, r := range own {
		if r.Fact.Kind == signal.PodNominated {
			remarks = append(remarks, q.remarksOn(snapshot.Ref{Kind: snapshot.KindNodeClaim, Name: r.Fact.Claim})...)
			remarks = append(remarks, q.launchRefusal(r.Fact.Claim)...)
		}
	}
	for _, e := range slices.Backward(q.s.LogEntries()) {
		if e.Pod == "" || e.AboutPod(q.pod.Namespace, q.pod.Name) || q.pod.Name == snapshot.UnnamedPod {
			remarks = append(remarks, &remark{signal.Classification{Program: e.Program, Causes: e.Causes, Fact: e.Fact}, e.Message, e.First, e.Time})
		}
	}
	slices.SortStableFunc(remarks, func(a, b *remark) int { return b.at.Compare(a.at) })
	return remarks
}

// launchRefusal returns the cloud's error from a NodeClaim's conditions, if the claim was read and has one.
func (q *inquiry) launchRefusal(name string) []*remark {
	claim := q.s.NodeClaims.Get("", name)
	if claim == nil {
		return nil
	}
	launched := snapshot.FindCondition(claim.Status.Conditions, "Launched")
	if launched == nil || launched.True() {
		return nil
	}
	if c, ok := signal.Classify(launched.Reason + ": " + launched.Message); ok && c.Fact.Cloud != nil {
		return []*remark{{c, launched.Message, launched.LastTransitionTime, launched.LastTransitionTime}}
	}
	return nil
}

// weigh picks the remarks that count: the latest about the pod, and before it a failed launch that would explain it.
func (q *inquiry) weigh(own []*remark) []*remark {
	const most = 3
	silent := func(r *remark) bool { return len(r.open()) == 0 || r.Fact.Kind == signal.NodeUnremovable }
	told := slices.DeleteFunc(slices.Clone(own), silent)
	var around []*remark
	if q.onlyMessages() || q.thin() {
		around = slices.DeleteFunc(q.remarksAround(own), silent)
	}
	if len(told) == 0 {
		told, around = around, nil
	}
	if len(told) == 0 {
		return nil
	}
	picked := []*remark{told[0]}
	// A log has a line for each group, and bare messages come in no order.
	for _, r := range told[1:] {
		beside := r.at.IsZero() || !slices.Contains(own, r) && told[0].at.Sub(r.at) < time.Minute
		if beside && len(picked) < most && !slices.ContainsFunc(picked, func(p *remark) bool { return slices.Equal(p.Causes, r.Causes) }) {
			picked = append(picked, r)
		}
	}
	vague := len(told[0].open()) > maxOpen || told[0].open()[0] == rules.ScaleUpInProgress || told[0].Fact.Kind == signal.PodUnschedulable && wasNominated(own)
	failures := slices.DeleteFunc(slices.Concat(told, around), func(r *remark) bool { return !r.launchFailure() })
	if len(failures) > 0 && (vague || len(own) == 0) {
		sharpest := slices.MinFunc(failures, func(a, b *remark) int { return len(a.open()) - len(b.open()) })
		picked = slices.DeleteFunc(picked, func(r *remark) bool { return r == sharpest || vague && r == told[0] })
		picked = append([]*remark{sharpest}, picked...)
	}
	return picked
}

func wasNominated(own []*remark) bool {
	return slices.ContainsFunc(own, func(r *remark) bool { return r.Fact.Kind == signal.PodNominated })
}

// overdue is how long both autoscalers wait for a node before they give it up.
const overdue = 15 * time.Minute

func (q *inquiry) readRemark(r *remark, own []*remark) []hint {
	open := r.open()
	plain := leaves(r.says(`"`+words.Clip(strings.TrimSuffix(r.text, "."), 90)+`"`), open...)
	if c := r.Fact.Cloud; c != nil {
		plain.said = r.says(`"` + words.Clip(c.Gist, 120) + `"`)
	}
	claims := map[string]bool{}
	for _, o := range own {
		if o.Fact.Kind == signal.PodNominated && o.Fact.Claim != "" {
			claims[o.Fact.Claim] = true
		}
	}
	refused := []rules.ID{rules.SKUNotAvailable, rules.CloudQuotaExceeded}
	switch {
	case r.Fact.Kind == signal.PodNominated && len(claims) > 2:
		return []hint{leaves("Karpenter has made "+words.Count(len(claims), "NodeClaim")+" for it in turn.", append(refused, rules.NodeNotJoining)...), leaves(plain.said, rules.LaunchLoop)}
	case open[0] == rules.ScaleUpInProgress && !r.first.IsZero() && q.s.Age(r.first) > overdue:
		return []hint{leaves("A node was asked for "+words.Duration(q.s.Age(r.first))+" ago, and has not come.", rules.NodeNotJoining, rules.LaunchFailed, rules.SKUNotAvailable)}
	case r.Fact.Kind == signal.PodUnschedulable && len(claims) > 0 && open[0] == rules.NodeSelectorMismatch:
		// A NodePool that has no offering left drops out, and only the other pools' objections are given.
		return []hint{leaves("Karpenter had a NodePool for it, and now has none.", append(refused, rules.NodePoolLimitReached)...), plain}
	case len(r.Fact.Reasons) > 0:
		return q.readReasons(r.Fact.Reasons, open, 1, r.says)
	}
	var reasons []signal.Reason
	for _, c := range r.Fact.Clauses {
		reasons = append(reasons, signal.Reason{Text: c.Text, Taint: c.Taint, Causes: c.Causes})
	}
	if hints := q.readReasons(reasons, open, 0, r.says); len(hints) > 0 {
		return hints
	}
	return []hint{plain}
}

// readRefusal reads the scheduler's message. unheeded is set if no autoscaler has said anything of the pod.
func (q *inquiry) readRefusal(unheeded bool) []hint {
	const systemNodes = 2
	says := func(quoted string) string { return "The scheduler says " + quoted + "." }
	open := slices.DeleteFunc(q.refusal.Causes(), func(id rules.ID) bool { return id == rules.Unknown })
	hints := q.readReasons(q.refusal.All(), open, systemNodes, says)
	if len(hints) > 0 && hints[0].causes[0] == rules.InsufficientResources && unheeded && q.expendable() {
		return append([]hint{leaves("No node has room, its priority is under -10, and no autoscaler has answered.", rules.PriorityBelowCutoff)}, hints...)
	}
	return hints
}

// readReasons gives each open cause, in order, to the reason that allows it. system is how many nodes or groups a system pool may account for.
func (q *inquiry) readReasons(reasons []signal.Reason, open []rules.ID, system int, says func(string) string) []hint {
	if len(reasons) == 0 && system == 0 {
		return nil
	}
	if i := slices.Index(open, rules.UntoleratedTaint); i > 0 && open[0] == rules.NodeSelectorMismatch && q.selectsTainted(reasons, system) {
		open = slices.Insert(slices.Delete(slices.Clone(open), i, i+1), 0, rules.UntoleratedTaint)
	}
	if i := slices.Index(open, rules.ResourceNotOffered); i > 0 && open[0] == rules.OversizedRequest && q.wantsDevice() {
		open = slices.Insert(slices.Delete(slices.Clone(open), i, i+1), 0, rules.ResourceNotOffered)
	}
	var hints []hint
	for _, id := range open {
		i := slices.IndexFunc(reasons, func(r signal.Reason) bool { return slices.Contains(r.Causes, id) })
		if i < 0 {
			i = slices.IndexFunc(reasons, func(r signal.Reason) bool { return r.Kind == signal.ReasonInsufficient })
		}
		h := leaves("The message gives no reason by node.", id)
		if i >= 0 {
			h.said, h.taint = says(quote(reasons[i])), reasons[i].Taint.String()
		}
		if last := len(hints) - 1; last >= 0 && hints[last].said == h.said {
			hints[last].causes = append(hints[last].causes, id)
		} else {
			hints = append(hints, h)
		}
	}
	return hints
}

// selectsTainted reports whether the nodes that the pod selects are likely the tainted ones. Taints are tested first, so a
// selector is blamed only on the other nodes.
func (q *inquiry) selectsTainted(reasons []signal.Reason, system int) bool {
	return slices.ContainsFunc(reasons, func(r signal.Reason) bool {
		if r.Taint.Key == "" {
			return r.Kind == signal.ReasonTaint && r.Count > system
		}
		_, sameKey := q.pod.Spec.NodeSelector[r.Taint.Key]
		return sameKey
	})
}

func (q *inquiry) wantsDevice() bool {
	for name, amount := range q.pod.Requests {
		if amount > 0 && strings.Contains(string(name), "/") {
			return true
		}
	}
	return false
}

// readSilence reads the description of a pod that the scheduler has not refused.
func (q *inquiry) readSilence(spokenOf bool) []hint {
	if spokenOf || q.pod.Annotations[snapshot.PartialAnnotation] != snapshot.Described {
		return nil
	}
	c := q.pod.Condition(corev1.PodScheduled)
	claims := slices.ContainsFunc(q.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
	switch {
	case c != nil && c.Reason == corev1.PodReasonSchedulingGated:
		return []hint{leaves("It is not scheduled, and the scheduler has written no event.", rules.SchedulingGated, rules.SchedulerAbsent)}
	case c != nil:
		return nil
	case claims:
		return []hint{leaves("No scheduler has given a verdict on it, and it has a volume claim.", rules.PVCUnbound, rules.SchedulerAbsent)}
	}
	return []hint{leaves("No scheduler has given a verdict on it.", rules.SchedulerAbsent, rules.ResourceClaim)}
}
