package signal

import (
	"cmp"
	"strings"

	"example.com/why-pending/rules"
)

// visibilityEvent is the payload of an entry in GKE's cluster-autoscaler-visibility log.
type visibilityEvent struct {
	Decision struct {
		ScaleUp struct {
			IncreasedMigs []struct {
				Mig            gkeName
				RequestedNodes int
			}
			TriggeringPods []gkePod
		}
		ScaleDown struct {
			NodesToBeRemoved []struct {
				Node        gkeNode
				EvictedPods []gkePod
			}
		}
	}
	ResultInfo struct {
		Results []struct {
			ErrorMsg gkeReason
		}
	}
	NoDecisionStatus struct {
		NoScaleUp struct {
			Reason             gkeReason
			SkippedMigs        []gkeRefusal
			UnhandledPodGroups []struct {
				PodGroup     struct{ SamplePod gkePod }
				RejectedMigs []gkeRefusal
			}
		}
		NoScaleDown struct {
			Reason gkeReason
			Nodes  []struct {
				Node   gkeNode
				Reason gkeReason
			}
		}
	}
}

type gkeName struct{ Name string }

type gkeNode struct {
	Name string
	Mig  gkeName
}

type gkePod struct {
	Name, Namespace string
	Controller      struct{ Kind, Name string }
}

type gkeReason struct {
	MessageID  string
	Parameters []string
}

type gkeRefusal struct {
	Mig    gkeName
	Reason gkeReason
}

func (r gkeReason) String() string {
	return r.MessageID + phrase(": ", strings.Join(r.Parameters, ", "))
}

func (p gkePod) ref() string { return strings.TrimPrefix(p.Namespace+"/"+p.Name, "/") }

func (p gkePod) owner() string {
	if p.Controller.Name == "" {
		return ""
	}
	return p.Controller.Kind + "/" + p.Controller.Name
}

// gkeCauses holds the message ids that are a cause by themselves.
var gkeCauses = map[string]ids{
	"no.scale.up.in.backoff":                                  backoffCauses,
	"no.scale.down.in.backoff":                                {rules.Cooldown},
	"no.scale.down.in.progress":                               {rules.Cooldown},
	"no.scale.down.node.scale.down.disabled.annotation":       {rules.ScaleDownDisabled},
	"no.scale.down.node.node.group.min.size.reached":          {rules.MinCountReached},
	"no.scale.down.node.minimal.resource.limits.exceeded":     {rules.MinCountReached},
	"no.scale.down.node.no.place.to.move.pods":                {rules.NoPlaceToMove},
	"no.scale.down.node.pod.not.enough.pdb":                   {rules.PDBBlocks},
	"no.scale.down.node.pod.not.backed.by.controller":         {rules.UnreplicatedPod},
	"no.scale.down.node.pod.controller.not.found":             {rules.UnreplicatedPod},
	"no.scale.down.node.pod.has.local.storage":                {rules.LocalStorage},
	"no.scale.down.node.pod.not.safe.to.evict.annotation":     {rules.NotSafeToEvict},
	"no.scale.down.node.pod.kube.system.unmovable":            {rules.SystemPod},
	"scale.down.error.failed.to.evict.pods":                   {rules.PDBBlocks},
	"scale.down.error.failed.to.delete.node":                  {rules.DeleteFailed},
	"scale.down.error.failed.to.delete.node.min.size.reached": {rules.MinCountReached},
}

// entries lists what the event says. They have no time yet.
func (v *visibilityEvent) entries() []LogEntry {
	var entries []LogEntry
	add := func(level Level, message string, f Fact) {
		entries = append(entries, LogEntry{Program: ClusterAutoscaler, Level: level, Message: message, Fact: f})
	}
	v.decisions(add)
	v.results(add)
	v.noScaleUp(add)
	v.noScaleDown(add)
	return entries
}

type addEntry func(level Level, message string, f Fact)

func (v *visibilityEvent) decisions(add addEntry) {
	for _, m := range v.Decision.ScaleUp.IncreasedMigs {
		f := Fact{Kind: ScaleUpTriggered, Causes: ids{rules.ScaleUpInProgress}, Pool: m.Mig.Name, Count: m.RequestedNodes}
		for _, p := range v.Decision.ScaleUp.TriggeringPods {
			f.Pods = append(f.Pods, p.ref())
		}
		add(Info, "scaleUp: "+m.Mig.Name, f)
	}
	for _, n := range v.Decision.ScaleDown.NodesToBeRemoved {
		f := Fact{Kind: NodeRemoving, Causes: ids{rules.Draining}, Node: n.Node.Name, Pool: n.Node.Mig.Name}
		for _, p := range n.EvictedPods {
			f.Pods = append(f.Pods, p.ref())
		}
		add(Info, "scaleDown: "+n.Node.Name, f)
	}
}

// results reads failures. Their first parameter is the group or the node.
func (v *visibilityEvent) results(add addEntry) {
	for _, r := range v.ResultInfo.Results {
		id, subject := r.ErrorMsg.MessageID, cmp.Or(r.ErrorMsg.Parameters...)
		switch {
		case strings.HasPrefix(id, "scale.up.error."):
			f := Fact{Kind: ScaleUpFailed, Pool: subject}
			fillCloud(&f, r.ErrorMsg.String())
			add(Error, r.ErrorMsg.String(), f)
		case strings.HasSuffix(id, ".evict.pods"):
			add(Error, r.ErrorMsg.String(), Fact{Kind: DrainFailed, Node: subject, Causes: union(nil, gkeCauses[id]...)})
		case id != "":
			add(Error, r.ErrorMsg.String(), Fact{Kind: DeleteFailed, Node: subject, Causes: union(nil, gkeCauses[id]...)})
		}
	}
}

func (v *visibilityEvent) noScaleUp(add addEntry) {
	status := v.NoDecisionStatus.NoScaleUp
	if id := status.Reason.MessageID; id != "" {
		add(Info, status.Reason.String(), Fact{Kind: ScaleUpNotTriggered, Causes: union(nil, gkeCauses[id]...)})
	}
	for _, m := range status.SkippedMigs {
		add(Info, m.Reason.String(), m.fact(GroupSkipped))
	}
	for _, g := range status.UnhandledPodGroups {
		for _, m := range g.RejectedMigs {
			f := m.fact(GroupRefusedPod)
			f.Pod, f.Owner = g.PodGroup.SamplePod.ref(), g.PodGroup.SamplePod.owner()
			add(Info, m.Reason.String(), f)
		}
	}
}

func (r gkeRefusal) fact(kind Kind) Fact {
	f := Fact{Kind: kind, Pool: r.Mig.Name}
	reasons := r.Reason.Parameters
	if strings.HasSuffix(r.Reason.MessageID, ".predicate") && len(reasons) > 1 {
		reasons = reasons[1:] // the first is the plugin's name
	}
	for _, text := range reasons {
		f.Reasons = append(f.Reasons, parseReason(text))
	}
	f.Causes = reasonCauses(forTemplate(f.Reasons))
	return f
}

func (v *visibilityEvent) noScaleDown(add addEntry) {
	status := v.NoDecisionStatus.NoScaleDown
	if causes := gkeCauses[status.Reason.MessageID]; causes != nil {
		add(Info, status.Reason.String(), Fact{Kind: ScaleDownStatus, Causes: union(nil, causes...), Cooldown: &CooldownState{Active: true}})
	}
	for _, n := range status.Nodes {
		f := Fact{Kind: NodeUnremovable, Node: n.Node.Name, Pool: n.Node.Mig.Name, Causes: union(nil, gkeCauses[n.Reason.MessageID]...)}
		if strings.Contains(n.Reason.MessageID, ".node.pod.") {
			f.Pod = cmp.Or(n.Reason.Parameters...)
		}
		add(Info, n.Reason.String(), f)
	}
}
