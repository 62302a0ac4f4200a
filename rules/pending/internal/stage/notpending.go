package stage

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// NotPending describes a pod that waits for nothing, and says if something else is wrong with it.
func NotPending(s *snapshot.Snapshot, pod *snapshot.Pod) Answer {
	var a Answer
	status := cmp.Or(pod.Status, &corev1.PodStatus{})
	where := ""
	if pod.NodeName != "" {
		where = " on " + pod.NodeName
	}
	d := found(rules.NotPending, rules.Certain, strings.ToLower(string(pod.Phase)), "It is %s%s, not Pending.", pod.Phase, where).cite(pod, "has phase %s", cmp.Or(pod.Phase, corev1.PodPending))
	switch node := s.Node(pod.NodeName); {
	case pod.Terminating():
		d.Brief, d.Summary = "terminating", "It is being deleted, so it waits for nothing."
		if overdue := s.Age(pod.Deleted); overdue > patience {
			d.say("It should have been gone %s ago: a finalizer or its node holds it.", words.Duration(overdue))
		}
	case pod.Phase == corev1.PodFailed && status.Reason != "":
		d.Brief, d.Summary = "failed: "+status.Reason, "It is not Pending: it has Failed"+where+" with the reason "+status.Reason+", and will not run again."
		if status.Message != "" {
			d.say("%s.", clause(status.Message))
		}
	case node != nil && node.Condition(corev1.NodeReady) != nil && !node.Ready() && !pod.Finished():
		d.say("That node is not ready, so the pod may not be serving.")
	case !pod.Ready && pod.Phase != corev1.PodSucceeded:
		a.unwell(d, pod, status)
	}
	if lastEvent(s.PodEvents(pod), "FailedScheduling") != nil && pod.NodeName != "" {
		d.note("Its FailedScheduling warning is from before it got a node.")
	}
	a.add(d)
	return a
}

// unwell says what is wrong with the containers of a pod that has started.
func (a *Answer) unwell(d *draft, pod *snapshot.Pod, status *corev1.PodStatus) {
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		waiting, ended := c.State.Waiting, cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready:
			continue
		case waiting != nil && waiting.Reason != "CrashLoopBackOff" && waiting.Reason != "PodInitializing":
			d.say("But container %s is waiting with %s.", c.Name, waiting.Reason)
		case ended != nil && (ended.ExitCode != 0 || waiting != nil) && pod.Finished():
			d.say("Container %s %s.", c.Name, describeExit(pod, c.Name, ended))
			a.wantLog(pod, c.Name, false)
		case ended != nil && (ended.ExitCode != 0 || waiting != nil):
			d.Brief = "crash-looping"
			d.say("But it is crash-looping (CrashLoopBackOff): container %s %s, and was restarted %s.", c.Name, describeExit(pod, c.Name, ended), words.Count(int(c.RestartCount), "time"))
			a.wantLog(pod, c.Name, true)
		case waiting != nil && waiting.Reason == "CrashLoopBackOff":
			d.Brief = "crash-looping"
			d.say("But container %s is crash-looping (CrashLoopBackOff).", c.Name)
			a.wantLog(pod, c.Name, true)
		case c.State.Running != nil:
			d.say("But container %s is not ready.", c.Name)
		default:
			continue
		}
		return
	}
}
