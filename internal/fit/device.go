package fit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"example.com/why-pending/internal/snapshot"
)

// devices is the state of a pod's resource claims. It is nil for a pod with none.
type devices struct {
	held []heldClaim
	// wanted has the claims to allocate. It is empty if that cannot be tried for want of something unread.
	wanted []*resourcev1.ResourceClaim
	// extended has a claim for each extended resource that a DeviceClass serves on the nodes that do not advertise it.
	extended map[corev1.ResourceName]*resourcev1.ResourceClaim
	// statuses name the claims that a controller would make from templates.
	statuses []corev1.PodResourceClaimStatus
	stock    *stock
	// fault is the failure that ends the scheduler's attempt on every node, or nil.
	fault func() *NoDevice
}

// A heldClaim is allocated already.
type heldClaim struct {
	claim *resourcev1.ResourceClaim
	where *placement
}

// stands reports whether devices may stand in for an extended resource.
func (d *devices) stands(name corev1.ResourceName) bool { return d != nil && d.extended[name] != nil }

func (c *Check) prepareDevices() {
	extended := c.extendedClaims()
	if len(c.pod.Spec.ResourceClaims) == 0 && len(extended) == 0 {
		return
	}
	d := &devices{extended: extended}
	c.devices = d
	for i := range c.pod.Spec.ResourceClaims {
		claim := c.findResourceClaim(&c.pod.Spec.ResourceClaims[i])
		switch {
		case claim == nil:
		case c.isHeld(claim):
			if len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize && !c.reserved(claim) {
				c.refuse(ResourceClaimInUse, snapshot.RefOf(claim), "")
			}
			d.held = append(d.held, heldClaim{claim, newPlacement(nil, claim.Status.Allocation.NodeSelector)})
		case c.hasClasses(claim) && !slices.Contains(d.wanted, claim):
			d.wanted = append(d.wanted, claim)
		}
	}
	if len(d.wanted)+len(d.extended) > 0 && c.knowsAll(DynamicResources, snapshot.KindResourceSlice) {
		// Claims that were not read can only take more devices.
		c.knowsAll(DynamicResources, snapshot.KindResourceClaim)
		d.stock, d.fault = c.newStock(), sync.OnceValue(c.findFault)
	}
}

// findResourceClaim returns nil if no claim is needed, or it cannot be used, or it was not read; it records which.
func (c *Check) findResourceClaim(entry *corev1.PodResourceClaim) *resourcev1.ResourceClaim {
	name := entry.ResourceClaimName
	if entry.ResourceClaimTemplateName != nil {
		i := slices.IndexFunc(c.claimStatuses(), func(st corev1.PodResourceClaimStatus) bool { return st.Name == entry.Name })
		if i < 0 {
			return c.makeResourceClaim(entry)
		}
		name = c.claimStatuses()[i].ResourceClaimName
	}
	if name == nil {
		return nil
	}
	ref := snapshot.Ref{Kind: snapshot.KindResourceClaim, Namespace: c.pod.Namespace, Name: *name}
	claim := c.s.ResourceClaims.Get(ref.Namespace, ref.Name)
	if claim != nil && claim.DeletionTimestamp == nil && (entry.ResourceClaimName != nil || !c.exists() || c.owns(claim)) {
		return claim
	}
	if c.absent(DynamicResources, ref) {
		c.refuse(ResourceClaimMissing, ref, "")
	}
	return nil
}

func (c *Check) claimStatuses() []corev1.PodResourceClaimStatus {
	if c.pod.Status == nil {
		return nil
	}
	return c.pod.Status.ResourceClaimStatuses
}

// makeResourceClaim returns the claim that a controller would make. For a real pod it has failed to, unless a fork has supplied the template.
func (c *Check) makeResourceClaim(entry *corev1.PodResourceClaim) *resourcev1.ResourceClaim {
	ref := snapshot.Ref{Kind: snapshot.KindResourceClaimTemplate, Namespace: c.pod.Namespace, Name: *entry.ResourceClaimTemplateName}
	template := c.s.ResourceClaimTemplates.Get(ref.Namespace, ref.Name)
	failed := c.exists() && !c.pod.Partial() && template == c.s.Built().ResourceClaimTemplates.Get(ref.Namespace, ref.Name)
	if failed || template == nil {
		if failed || c.absent(DynamicResources, ref) {
			c.refuse(ResourceClaimMissing, ref, "")
		}
		return nil
	}
	claim := &resourcev1.ResourceClaim{Spec: *template.Spec.Spec.DeepCopy()}
	claim.ObjectMeta = metav1.ObjectMeta{Namespace: c.pod.Namespace, Name: c.pod.Name + "-" + entry.Name, OwnerReferences: c.ownership()}
	c.devices.statuses = append(c.devices.statuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
	return claim
}

// extendedClaims applies from 1.36, when a DeviceClass may serve a request such as example.com/gpu.
func (c *Check) extendedClaims() map[corev1.ResourceName]*resourcev1.ResourceClaim {
	if c.s.DeviceClasses.Len() == 0 || !since(c.s, 36) {
		return nil
	}
	claims := map[corev1.ResourceName]*resourcev1.ResourceClaim{}
	for _, r := range c.shape.requests {
		for _, class := range c.s.DeviceClasses.All() {
			named := class.Spec.ExtendedResourceName != nil && *class.Spec.ExtendedResourceName == string(r.name)
			if named || string(r.name) == resourcev1.ResourceDeviceClassPrefix+class.Name {
				claim := &resourcev1.ResourceClaim{}
				claim.Namespace, claim.Name = c.pod.Namespace, c.pod.Name+"-"+strings.ReplaceAll(string(r.name), "/", "-")
				claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "extended", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class.Name, Count: r.amount}}}
				claims[r.name] = claim
			}
		}
	}
	return claims
}

// hasClasses reports whether every DeviceClass that a claim names is there, and records those that are not.
func (c *Check) hasClasses(claim *resourcev1.ResourceClaim) bool {
	all := true
	need := func(request, class string) {
		if c.s.DeviceClasses.Get("", class) != nil {
			return
		}
		all = false
		if ref := (snapshot.Ref{Kind: snapshot.KindDeviceClass, Name: class}); c.absent(DynamicResources, ref) {
			c.refuse(DeviceClassMissing, ref, request)
		}
	}
	for _, r := range claim.Spec.Devices.Requests {
		if r.Exactly != nil {
			need(r.Name, r.Exactly.DeviceClassName)
		}
		for _, sub := range r.FirstAvailable {
			need(r.Name+"/"+sub.Name, sub.DeviceClassName)
		}
	}
	return all
}

func (c *Check) reserved(claim *resourcev1.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool {
		return r.Name == c.pod.Name && r.UID == c.pod.UID
	})
}

// isHeld reports whether a claim has devices and keeps them. It loses them once every pod that it is reserved for has left its node.
func (c *Check) isHeld(claim *resourcev1.ResourceClaim) bool {
	if claim.Status.Allocation == nil {
		return false
	}
	assumed := c.s.Built().ResourceClaims.Get(claim.Namespace, claim.Name) != claim
	stays := func(r resourcev1.ResourceClaimConsumerReference) bool {
		before, now := c.s.Built().Pod(claim.Namespace, r.Name), c.s.Pod(claim.Namespace, r.Name)
		wasBound := assumed || before != nil && holdsNode(before)
		return r.Resource != "pods" || !wasBound || now != nil && now != c.own && holdsNode(now) && now.UID == r.UID
	}
	return len(claim.Status.ReservedFor) == 0 || slices.ContainsFunc(claim.Status.ReservedFor, stays)
}

// toAllocate returns the claims that need devices on a node.
func (c *Check) toAllocate(node *snapshot.Node) []*resourcev1.ResourceClaim {
	claims := slices.Clip(c.devices.wanted)
	for _, r := range c.shape.requests {
		if c.devices.stands(r.name) && node.Allocatable[r.name] == 0 {
			claims = append(claims, c.devices.extended[r.name])
		}
	}
	return claims
}

// allNodesTried is the number of nodes up to which the scheduler tries every one. Above it, it stops when enough have passed.
const allNodesTried = 100

// findFault looks for a node on which the claims cannot be evaluated. The scheduler gives up on meeting one, whatever other nodes fit.
// In a larger cluster it may never meet it.
func (c *Check) findFault() *NoDevice {
	if c.s.Nodes.Len() > allNodesTried {
		return nil
	}
	for _, node := range c.s.Nodes.All() {
		t := trial{node: node, guests: c.Ahead(node), settled: true, quick: true}
		if claims := c.toAllocate(node); len(claims) > 0 && c.Tries(node) && c.runUpToDevices(&t) {
			// A search that times out, or an invalid pool, fails only that node.
			_, f, err := c.devices.stock.search(&t, claims)
			if err != nil && !errors.Is(err, structured.ErrFailedAllocationOnNode) && !errors.Is(err, context.DeadlineExceeded) {
				return &f
			}
		}
	}
	return nil
}

func (c *Check) checkDevices(t *trial) bool {
	if c.devices == nil {
		return true
	}
	var elsewhere []string
	for _, h := range c.devices.held {
		if !h.where.matches(t.node) {
			elsewhere = append(elsewhere, h.claim.Name)
		}
	}
	claims := c.toAllocate(t.node)
	if len(claims) > 0 && c.devices.stock != nil {
		results, f := c.devices.stock.allocate(t, claims)
		if results != nil && c.devices.fault() != nil {
			results, f = nil, *c.devices.fault()
		}
		if results == nil && !fail(t, f) {
			return false
		}
	}
	return len(elsewhere) == 0 || fail(t, NoDevice{Claims: elsewhere, Elsewhere: true})
}

// assumeDevices returns the pod with the names of the claims that were made for it.
func (c *Check) assumeDevices(node *snapshot.Node) *snapshot.Pod {
	d := c.devices
	if d == nil {
		return c.pod
	}
	consumer := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: c.pod.Name, UID: c.pod.UID}
	for _, h := range d.held {
		if !c.reserved(h.claim) {
			claim := h.claim.DeepCopy()
			claim.Status.ReservedFor = append(claim.Status.ReservedFor, consumer)
			c.s.Put(claim)
		}
	}
	claims := c.toAllocate(node)
	if len(claims) == 0 || d.stock == nil {
		return c.pod
	}
	results, _ := d.stock.allocate(&trial{node: node}, claims)
	for i := range results {
		claim := claims[i].DeepCopy()
		claim.Status = resourcev1.ResourceClaimStatus{Allocation: &results[i], ReservedFor: []resourcev1.ResourceClaimConsumerReference{consumer}}
		c.s.Put(claim)
	}
	if results == nil || len(d.statuses) == 0 {
		return c.pod
	}
	pod := *c.pod
	pod.Status = &corev1.PodStatus{ResourceClaimStatuses: slices.Concat(c.claimStatuses(), d.statuses)}
	return &pod
}
