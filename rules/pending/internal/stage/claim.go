package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"example.com/why-pending/internal/admit"
	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/fit"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// claimOf returns the name of the claim behind a volume, or "".
func claimOf(pod *snapshot.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return pod.Name + "-" + v.Name
	}
	return ""
}

// volumeFor returns the pod's volume that a claim is behind, or nil.
func volumeFor(pod *snapshot.Pod, claim string) *corev1.Volume {
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; claimOf(pod, v) == claim {
			return v
		}
	}
	return nil
}

// claimsOf returns those of a pod's claims that the snapshot has.
func claimsOf(s *snapshot.Snapshot, pod *snapshot.Pod) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		if claim := s.VolumeClaims.Get(pod.Namespace, claimOf(pod, &pod.Spec.Volumes[i])); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (w *waiter) claims() []*corev1.PersistentVolumeClaim { return claimsOf(w.s, w.pod) }

// users returns the unfinished pods that mount a claim and have a node.
func users(s *snapshot.Snapshot, claim *corev1.PersistentVolumeClaim) []*snapshot.Pod {
	var pods []*snapshot.Pod
	for p := range s.PodsIn(claim.Namespace) {
		if p.NodeName != "" && !p.Finished() && volumeFor(p, claim.Name) != nil {
			pods = append(pods, p)
		}
	}
	return pods
}

// statefulTemplate returns the template from which the pod's StatefulSet makes a claim, or nil.
func (w *waiter) statefulTemplate(claim string) *corev1.PersistentVolumeClaim {
	if set := w.s.WorkloadOf(w.pod); set != nil && set.Stateful != nil {
		for i := range set.Stateful.Claims {
			if template := &set.Stateful.Claims[i]; admit.ClaimName(template, w.pod.Name) == claim {
				return template
			}
		}
	}
	return nil
}

// claimMissing reports a claim that does not exist, or an ephemeral one that is another pod's.
func (w *waiter) claimMissing(ref snapshot.Ref, foreign *corev1.PersistentVolumeClaim) *draft {
	d := found(rules.PVCMissing, rules.Certain, "no claim "+ref.Name, "It mounts PersistentVolumeClaim %s, which does not exist in %s.", ref.Name, ref.Namespace).
		about(ref).cite(w.pod, "mounts claim %s", ref.Name)
	if v := volumeFor(w.pod, ref.Name); v != nil && v.Ephemeral != nil {
		return w.ephemeralMissing(ref, foreign)
	}
	if w.statefulTemplate(ref.Name) != nil {
		return d.say("Its StatefulSet makes the claim when it creates the pod.").offer(change.Change{
			Summary:  fmt.Sprintf("Delete pod %s, so that its StatefulSet makes it and the claim again", w.pod.Name),
			Tradeoff: "The new claim is empty. If the old volume was retained, bind a claim to it instead.",
			Steps:    []change.Step{change.DeletePods([]*snapshot.Pod{w.pod})},
		})
	}
	if near := w.nearClaim(ref.Name); near != nil {
		state := string(cmp.Or(near.Status.Phase, corev1.ClaimPending))
		if held := users(w.s, near); len(held) > 0 {
			state += ", and used by " + words.List(names(held), 2)
		} else if knowsNamespace(w.s, near.Namespace) {
			state += ", and no pod uses it"
		}
		d.say("Did you mean %s?", near.Name).cite(near, "is %s", state).offer(change.Change{
			Summary: fmt.Sprintf("Mount claim %s instead in %s", near.Name, w.owner()), Tradeoff: "The pod reads and writes the data of " + near.Name + "; make sure that it is the one meant.",
			Steps: w.edit(func(t *corev1.PodTemplateSpec) {
				for _, v := range t.Spec.Volumes {
					if c := v.PersistentVolumeClaim; c != nil && c.ClaimName == ref.Name {
						c.ClaimName = near.Name
					}
				}
			}),
		})
	}
	for _, other := range w.s.VolumeClaims.All() {
		if other.Name == ref.Name {
			d.note("Namespace %s has a claim of that name, but a pod can mount only those of its own.", other.Namespace)
			break
		}
	}
	return d.advise("Create PersistentVolumeClaim %s in namespace %s", ref.Name, ref.Namespace)
}

// nearClaim returns the claim that was most likely meant: a slip of the keys, else the only one with the same first word.
// A claim that another workload mounts is never suggested.
func (w *waiter) nearClaim(name string) *corev1.PersistentVolumeClaim {
	free := slices.DeleteFunc(slices.Clone(w.s.VolumeClaims.In(w.pod.Namespace)), func(c *corev1.PersistentVolumeClaim) bool {
		return c.DeletionTimestamp != nil || volumeFor(w.pod, c.Name) != nil ||
			slices.ContainsFunc(users(w.s, c), func(p *snapshot.Pod) bool { return title(source(w.s, p)) != w.owner() })
	})
	if near := nearest(name, names(free)); near != "" {
		return w.s.VolumeClaims.Get(w.pod.Namespace, near)
	}
	first, _, _ := strings.Cut(name, "-")
	if free = slices.DeleteFunc(free, func(c *corev1.PersistentVolumeClaim) bool { return !strings.HasPrefix(c.Name, first+"-") }); len(free) == 1 {
		return free[0]
	}
	return nil
}

func (w *waiter) ephemeralMissing(ref snapshot.Ref, foreign *corev1.PersistentVolumeClaim) *draft {
	failure := lastEvent(w.s.PodEvents(w.pod), "FailedBinding")
	switch {
	case foreign != nil:
		return found(rules.PVCMissing, rules.Certain, "claim "+ref.Name+" is not its own",
			"Its ephemeral volume needs a claim named %s, and one that was not made for this pod has that name.", ref.Name).
			about(ref).cite(foreign, "is not owned by the pod").
			advise("Rename the ephemeral volume in %s, or delete claim %s if its data is not needed", w.owner(), ref.Name)
	case failure != nil:
		d := found(rules.PVCMissing, rules.Certain, "claim "+ref.Name+" cannot be created",
			"The claim %s of its ephemeral volume cannot be created: %s.", ref.Name, innermost(failure.Message)).about(ref).quote(w.s, failure)
		if strings.Contains(failure.Message, "exceeded quota") {
			d.ID, d.Confidence = rules.QuotaExceeded, rules.Likely
		}
		return d.advise("Remove what keeps claim %s from being created; the controller then tries again", ref.Name)
	case w.young():
		return found(rules.Starting, rules.Likely, "claim "+ref.Name+" is being created", "The claim %s of its ephemeral volume is about to be created.", ref.Name).
			cite(w.pod, "is %s old", words.Duration(w.s.Age(w.pod.Created)))
	}
	return found(rules.PVCMissing, rules.Certain, "no claim "+ref.Name, "The claim %s of its ephemeral volume has not been created in %s.", ref.Name, words.Duration(w.s.Age(w.pod.Created))).
		about(ref).cite(w.pod, "has an ephemeral volume").advise("Make sure that kube-controller-manager runs: it creates claim %s", ref.Name)
}

func (w *waiter) claimDeleting(claim *corev1.PersistentVolumeClaim) *draft {
	d := found(rules.PVCMissing, rules.Certain, "claim "+claim.Name+" is being deleted", "Its PersistentVolumeClaim %s is being deleted, which cannot be undone.", claim.Name).
		about(snapshot.RefOf(claim)).cite(claim, "was deleted %s ago", words.Duration(w.s.Age(claim.DeletionTimestamp.Time)))
	step := "clear whatever its finalizers wait for"
	if held := users(w.s, claim); len(held) > 0 {
		d.say("It stays while %s %s it.", words.List(names(held), 3), words.Pick(len(held), "uses", "use"))
		step = "stop " + words.List(names(held), 3)
	} else if len(claim.Finalizers) > 0 {
		d.cite(claim, "waits for finalizer %s", words.List(claim.Finalizers, 3))
	}
	if pv := w.s.Volumes.Get("", claim.Spec.VolumeName); pv != nil && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return d.note("The data goes with the claim: volume %s has the reclaim policy Delete.", pv.Name).
			advise("To keep the data, first set the reclaim policy of %s to Retain; then %s, and create claim %s again", pv.Name, step, claim.Name)
	}
	return d.advise("Create claim %s again once it is gone; to get there, %s", claim.Name, step)
}

func (w *waiter) claimLost(claim *corev1.PersistentVolumeClaim) *draft {
	if claim == nil {
		return nil
	}
	state := "no longer exists"
	if w.s.Volumes.Get("", claim.Spec.VolumeName) != nil {
		state = "now belongs to another claim"
	}
	return found(rules.PVCUnbound, rules.Certain, "claim "+claim.Name+" lost its volume", "Claim %s is bound to PersistentVolume %s, which %s.", claim.Name, claim.Spec.VolumeName, state).
		about(snapshot.RefOf(claim)).cite(claim, "is %s", cmp.Or(claim.Status.Phase, corev1.ClaimLost)).
		advise("If the disk still exists, create PersistentVolume %s for it again", claim.Spec.VolumeName).
		offer(change.Change{Summary: "Delete claim " + claim.Name + " and create it again", Tradeoff: "The pod starts with an empty volume.", LastResort: true})
}

// claimHeld reports a ReadWriteOncePod claim that another pod holds.
func (w *waiter) claimHeld() *draft {
	if !slices.ContainsFunc(w.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }) {
		return nil
	}
	for _, f := range w.check.Fresh(&snapshot.Node{Simulated: true}, nil) {
		if use, ok := f.(fit.VolumeInUse); ok && use.Claim != "" {
			return w.heldBy(use.Claim, use.By)
		}
	}
	return nil
}

func (w *waiter) heldBy(claim string, holder *snapshot.Pod) *draft {
	d := found(rules.VolumeInUse, rules.Certain, "claim "+claim+" is held by "+holder.Name,
		"Claim %s is ReadWriteOncePod, and pod %s holds it.", claim, holder.Name).cite(holder, "mounts %s on %s", claim, holder.NodeName)
	if leaving(w.s, holder) {
		w.Due = holder.Deleted
		return found(rules.SchedulableNow, rules.Likely, holder.Name+" is releasing claim "+claim, "%s That pod is shutting down, and this one can start once it is gone.", d.Summary).
			cite(holder, "is terminating")
	}
	return release(w.s, d, w.pod, holder, claim)
}

// leaving reports whether a pod is shutting down and is not overdue.
func leaving(s *snapshot.Snapshot, p *snapshot.Pod) bool {
	node := s.Node(p.NodeName)
	return p.Terminating() && s.Age(p.Deleted) < patience && (node == nil || node.Ready())
}

// release adds the ways in which a pod can get a claim that another holds.
func release(s *snapshot.Snapshot, d *draft, pod, holder *snapshot.Pod, claim string) *draft {
	own, node := s.WorkloadOf(pod), s.Node(holder.NodeName)
	switch {
	case node != nil && !node.Ready():
		return d.say("That pod's node %s is not ready, so it cannot let go.", node.Name).offer(change.Advice(
			fmt.Sprintf("Bring back node %s, or shut its machine down and taint it %s=nodeshutdown:NoExecute", node.Name, corev1.TaintNodeOutOfService),
			"If the machine still runs when the volume is taken from it, the data can be corrupted."))
	case holder.Terminating():
		return d.say("That pod should have been gone %s ago.", words.Duration(s.Age(holder.Deleted))).
			advise("Find why %s does not finish terminating: a finalizer, or a volume that does not unmount", holder.Name)
	case own == nil || own != s.WorkloadOf(holder):
		return d.advise("Stop %s, or give %s a claim of its own", title(source(s, holder)), title(source(s, pod)))
	case own.Kind == snapshot.KindDeployment && own.Replicas == 1 && own.Rollout.Type != appsv1.RecreateDeploymentStrategyType:
		return d.about(snapshot.RefOf(own)).say("The rolling update stops that pod only once this one is ready, so neither gives way.").offer(change.Change{
			Summary: fmt.Sprintf("Set the strategy of %s to Recreate", title(own)), Tradeoff: own.Name + " is down for a moment at every rollout, this one included.",
			Steps: []change.Step{change.Patch(own, func(d *appsv1.Deployment) {
				d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
			})},
		})
	}
	d.about(snapshot.RefOf(own)).say("All %d replicas of %s mount that one claim.", own.Replicas, title(own)).
		advise("Give each replica its own claim, with a StatefulSet's volumeClaimTemplates, or move %s to ReadWriteMany storage", claim)
	if own.Kind == snapshot.KindDeployment && own.Replicas > 1 {
		d.offer(change.Change{
			Summary: "Scale " + title(own) + " to 1 replica", Tradeoff: "No other replica takes over when it fails.", LastResort: true,
			Steps: []change.Step{change.Patch(own, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(1)) })},
		})
	}
	return d
}
