package stage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"

	"example.com/why-pending/internal/change"
	"example.com/why-pending/internal/snapshot"
	"example.com/why-pending/internal/words"
	"example.com/why-pending/rules"
)

// slowVolume is how long a provisioner that has taken up a claim may take.
const slowVolume = 5 * time.Minute

func (w *waiter) eventsOn(claim *corev1.PersistentVolumeClaim) []*snapshot.Event {
	if w.s.Built().VolumeClaims.Get(claim.Namespace, claim.Name) != claim {
		return nil // a fix has changed the claim since
	}
	return w.s.EventsOn(snapshot.RefOf(claim), claim.UID)
}

// delayed describes a WaitForFirstConsumer claim for which the scheduler has chosen a node. Before that, Pending is normal.
func (w *waiter) delayed(claim *corev1.PersistentVolumeClaim) *draft {
	class := w.s.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim))
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || class != nil && !waitsForConsumer(class) {
		return nil
	}
	node := claim.Annotations[volume.AnnSelectedNode]
	if node == "" && !w.retriesProvisioning(claim) {
		return nil
	}
	if node != "" && w.s.Node(node) == nil && w.s.KnowsAll(snapshot.KindNode) {
		return found(rules.PVCUnbound, rules.Certain, "claim "+claim.Name+" is tied to a deleted node",
			"Claim %s waits for a volume on node %s, which no longer exists, and no other node may take it.", claim.Name, node).
			about(snapshot.RefOf(claim)).cite(claim, "has %s=%s", volume.AnnSelectedNode, node).offer(change.Change{
			Summary: "Remove the selected-node annotation from claim " + claim.Name, Tradeoff: "The scheduler chooses a node again; the claim holds no data yet.",
			Steps: []change.Step{change.Patch(claim, func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, volume.AnnSelectedNode) })},
		})
	}
	if class == nil {
		class = &storagev1.StorageClass{Provisioner: cmp.Or(claim.Annotations[volume.AnnStorageProvisioner], "its provisioner")}
		class.Name = volume.GetPersistentVolumeClaimClass(claim)
	}
	d := w.provisioning(claim, class).about(snapshot.RefOf(claim))
	if node != "" {
		d.cite(claim, "has the selected node %s", node)
		if d.ID == rules.PVCUnbound {
			d.note("The scheduler has chosen a node and waits for the volume, so more nodes will not help.")
		}
	}
	return d
}

// retriesProvisioning reports whether the provisioner has just failed and handed the claim back, which clears its selected node.
func (w *waiter) retriesProvisioning(claim *corev1.PersistentVolumeClaim) bool {
	failure, verdict := lastEvent(w.eventsOn(claim), "ProvisioningFailed"), w.pod.Condition(corev1.PodScheduled)
	if failure == nil || w.s.Built().Pod(w.pod.Namespace, w.pod.Name) != w.pod || !failure.Last.IsZero() && w.s.Age(failure.Last) > 2*slowVolume {
		return false
	}
	return verdict == nil || verdict.Reason != corev1.PodReasonUnschedulable || strings.Contains(verdict.Message, "binding volumes")
}

// driverOf returns the provisioner that serves a class. A CSI driver serves each of the old built-in ones.
func driverOf(class *storagev1.StorageClass) string {
	if driver, err := csitranslation.New().GetCSINameFromInTreeName(class.Provisioner); err == nil {
		return driver
	}
	return class.Provisioner
}

// driverAbsent reports whether nothing shows that a CSI driver is installed, and whether everything that would show it was read.
// A provisioner with a slash in its name is no CSI driver, and leaves no trace.
func driverAbsent(s *snapshot.Snapshot, driver string) (absent, sure bool) {
	registered := slices.ContainsFunc(s.CSINodes.All(), func(n *storagev1.CSINode) bool {
		return slices.ContainsFunc(n.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	})
	if registered || s.CSIDrivers.Get("", driver) != nil || strings.ContainsAny(driver, "/ ") {
		return false, false
	}
	drivers, nodes := s.Knows(snapshot.KindCSIDriver, "", driver), s.KnowsAll(snapshot.KindCSINode)
	return drivers || nodes, drivers && nodes
}

// provisioning describes a claim that waits for its class's provisioner: it failed, is absent, is silent, or is at work.
func (w *waiter) provisioning(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *draft {
	driver, events := driverOf(class), w.eventsOn(claim)
	asked, working := lastEvent(events, "ExternalProvisioning"), lastEvent(events, "Provisioning", "ProvisioningSucceeded")
	failure := lastEvent(events, "ProvisioningFailed", "ProvisioningSucceeded")
	// A claim that was made before its class keeps the complaint about that.
	if failure != nil && failure.Reason == "ProvisioningFailed" && !strings.Contains(failure.Message, `"`+class.Name+`" not found`) {
		return w.provisioningFailed(claim, driver, failure)
	}
	since := claim.CreationTimestamp.Time
	if asked != nil && !asked.First.IsZero() {
		since = asked.First
	} else if waitsForConsumer(class) && w.pod.Created.After(since) || since.IsZero() {
		since = w.pod.Created
	}
	waited := w.s.Age(since)
	absent, sure := driverAbsent(w.s, driver)
	switch {
	case absent && working == nil && (waited >= moment || since.Equal(w.s.Now)):
		d := found(rules.PVCUnbound, certainIf(sure && waited >= patience), "driver "+driver+" is not installed",
			"Claim %s waits for a volume from the CSI driver %s, which is not installed.", claim.Name, driver).
			citeRef(snapshot.Ref{Kind: snapshot.KindCSIDriver, Name: driver}, "does not exist, and no node has registered the driver").date(w.s, asked)
		if driver != class.Provisioner {
			d.note("StorageClass %s names %s, which Kubernetes hands over to that driver.", class.Name, class.Provisioner)
		}
		return d.advise("Install the CSI driver %s%s", driver, installHints[driver])
	case waited >= slowVolume || waited >= patience && working == nil:
		w.lacks(w.s, snapshot.KindEvent, claim.Namespace)
		d := found(rules.PVCUnbound, rules.Likely, driver+" has not made the volume", "Claim %s has waited %s for a volume from %s.", claim.Name, words.Duration(waited), driver).
			cite(claim, "is Pending").quote(w.s, cmp.Or(working, asked))
		for _, controller := range w.s.Deployments.All() {
			if vendor, _, _ := strings.Cut(driver, "."); controller.Ready == 0 && strings.Contains(controller.Name, vendor) && strings.Contains(controller.Name, "csi") {
				d.say("Its controller, %s in %s, has no ready pod.", title(controller), controller.Namespace)
			}
		}
		return d.advise("Make sure that the controller of %s runs, and read its log for claim %s", driver, claim.Name)
	}
	return found(rules.Starting, rules.Likely, "its volume is being made", "%s is making the volume for claim %s; it was asked %s ago.", driver, claim.Name, words.Duration(waited)).
		cite(claim, "is Pending").quote(w.s, working)
}

var installHints = map[string]string{
	"ebs.csi.aws.com":       ": on EKS it is the add-on aws-ebs-csi-driver, which needs an IAM role",
	"efs.csi.aws.com":       ": on EKS it is the add-on aws-efs-csi-driver, which needs an IAM role",
	"disk.csi.azure.com":    ": on AKS, az aks update has --enable-disk-driver",
	"file.csi.azure.com":    ": on AKS, az aks update has --enable-file-driver",
	"pd.csi.storage.gke.io": ": on GKE it is the add-on GcePersistentDiskCsiDriver",
}

func (w *waiter) provisioningFailed(claim *corev1.PersistentVolumeClaim, driver string, failure *snapshot.Event) *draft {
	d := found(rules.PVCUnbound, rules.Likely, driver+" fails to make the volume", "%s fails to make a volume for claim %s: %s.", driver, claim.Name, innermost(failure.Message)).
		quote(w.s, failure).cite(claim, "is Pending, with class %s and access modes %v", volume.GetPersistentVolumeClaimClass(claim), claim.Spec.AccessModes)
	switch text := strings.ToLower(failure.Message); {
	case containsAny(text, "unauthorized", "not authorized", "accessdenied", "authorizationfailed", "permission", "credential"):
		return d.advise("Give the controller of %s cloud credentials that may create volumes", driver)
	case containsAny(text, "quota", "limitexceeded"):
		return d.advise("Raise the cloud's disk quota, or delete disks that are not used")
	case containsAny(text, "not supported", "unsupported", "invalid"):
		return d.advise("Create claim %s again with an access mode, size and class that %s supports", claim.Name, driver)
	}
	return d.advise("Fix what %s reports; it then tries claim %s again by itself", driver, claim.Name)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
