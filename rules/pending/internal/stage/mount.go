package stage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/signal"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// forcedDetach is how long Kubernetes waits for a node to unmount a volume before it detaches it anyway.
const forcedDetach = 6 * time.Minute

// claimBehind returns the pod's claim for a volume that a message names, as the PersistentVolume or as the pod does, or nil.
func (k *start) claimBehind(volume string) *corev1.PersistentVolumeClaim {
	for _, claim := range claimsOf(k.s, k.pod) {
		if volume != "" && (claim.Spec.VolumeName == volume || volumeFor(k.pod, claim.Name).Name == volume) {
			return claim
		}
	}
	return nil
}

var unregisteredRE = regexp.MustCompile(`driver name (\S+) not found in the list|does not contain driver (\S+)`)

// volume reports a volume that cannot be attached or mounted.
func (k *start) volume(f failure) *draft {
	what, claim := "a volume", k.claimBehind(f.Volume)
	if claim != nil {
		what = "claim " + claim.Name
	} else if f.Volume != "" {
		what = "volume " + f.Volume
	}
	if f.Problem == signal.MultiAttach {
		return k.multiAttach(f, claim, what)
	}
	verb, node := "mounted on", cmp.Or(k.pod.NodeName, "its node")
	if f.Problem == signal.AttachFailed {
		verb = "attached to"
	}
	d := found(rules.VolumeMount, rules.Likely, what+" cannot be "+verb+" the node", "%s cannot be %s %s: %s.", capital(what), verb, node, innermost(volumeError(f.message)))
	text := strings.ToLower(f.message)
	switch m := unregisteredRE.FindStringSubmatch(f.message); {
	case m != nil:
		return d.offer(k.move("Get the node plugin of CSI driver " + m[1] + m[2] + " running on " + node + "; its DaemonSet may not tolerate the node's taints")...)
	case timedOut(f):
		return d.advise("Read the log of the volume's CSI driver on %s; the kubelet says only that it timed out", node)
	case containsAny(text, "hostpath type check"):
		return d.advise("Create that path on %s, or correct the hostPath in %s", node, title(source(k.s, k.pod)))
	case containsAny(text, "unauthorized", "not authorized", "denied", "authorizationfailed", "forbidden"):
		return d.advise("Give the identity that the driver uses the right to use %s", what)
	case containsAny(text, "maximum number of", "limit exceeded", "limitexceeded"):
		return d.offer(k.move("Move other pods with disks off " + node + ", which can attach no more")...)
	}
	return d.advise("Fix what the message reports about %s; Kubernetes then tries again by itself", what)
}

// volumeError returns the error that a warning about a volume wraps.
func volumeError(message string) string {
	if _, output, ok := strings.Cut(message, "\nOutput: "); ok && strings.TrimSpace(output) != "" {
		return output // of the mount command, whose arguments come before it
	}
	if _, inner, ok := strings.Cut(message, `" : `); ok {
		return inner
	}
	return message
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// multiAttach reports a volume that another node still has. The warning comes once, so its age says nothing.
func (k *start) multiAttach(f failure, claim *corev1.PersistentVolumeClaim, what string) *draft {
	var holders []*snapshot.Pod
	if claim != nil {
		holders = users(k.s, claim)
	}
	for _, name := range f.UsedBy {
		if p := k.s.Pod(k.pod.Namespace, name); p != nil && !p.Finished() && !slices.Contains(holders, p) {
			holders = append(holders, p)
		}
	}
	holders = slices.DeleteFunc(holders, func(p *snapshot.Pod) bool { return p.NodeName == k.pod.NodeName })
	// A pod that waits for the volume too does not hold it.
	if i := slices.IndexFunc(holders, func(p *snapshot.Pod) bool { return !p.Pending() && !leaving(k.s, p) }); i >= 0 {
		holder := holders[i]
		d := found(rules.VolumeMount, certainIf(claim != nil), what+" is attached to another node",
			"%s can be attached to one node at a time, and pod %s has it on %s.", capital(what), holder.Name, holder.NodeName).cite(holder, "is on %s", holder.NodeName)
		return release(k.s, d, k.pod, holder, what)
	}
	released := knowsNamespace(k.s, k.pod.Namespace) && !k.pod.Partial()
	if len(holders) > 0 && leaving(k.s, holders[0]) || released && (k.bound() < forcedDetach || k.s.PodsEdited()) {
		return found(rules.Starting, rules.Likely, what+" is being detached from another node",
			"%s is being detached from another node, which can take %s. No running pod holds it there.", capital(what), words.Duration(forcedDetach))
	}
	d := found(rules.VolumeMount, rules.Likely, what+" is attached to another node", "%s is still attached to another node.", capital(what))
	if len(f.UsedBy) > 0 && !released {
		return d.say("Pod %s uses it there.", words.List(f.UsedBy, 3)).advise("Stop %s; if it is the old pod of a rollout, set the strategy to Recreate", words.List(f.UsedBy, 3))
	}
	for _, a := range k.s.VolumeAttachments.All() {
		if pv := a.Spec.Source.PersistentVolumeName; pv != nil && *pv == f.Volume && a.Spec.NodeName != k.pod.NodeName {
			d.cite(a, "still ties it to %s", a.Spec.NodeName)
			if e := a.Status.DetachError; e != nil {
				d.say("Detaching it fails: %s.", innermost(e.Message))
			}
		}
	}
	return d.advise("Make sure that nothing writes to %s on the other node, then detach the disk there in the cloud", what)
}

// attachError reports an attachment that failed. Its error outlives the events.
func (k *start) attachError() *draft {
	for _, claim := range claimsOf(k.s, k.pod) {
		for _, a := range k.s.VolumeAttachments.All() {
			pv := a.Spec.Source.PersistentVolumeName
			if pv != nil && *pv == claim.Spec.VolumeName && a.Spec.NodeName == k.pod.NodeName && !a.Status.Attached && a.Status.AttachError != nil {
				f := failure{StartFailure: signal.StartFailure{Problem: signal.AttachFailed, Volume: *pv}, message: a.Status.AttachError.Message}
				d := k.volume(f).cite(a, "is not attached, and has an attachError")
				d.Confidence = rules.Certain
				return d
			}
		}
	}
	return nil
}
