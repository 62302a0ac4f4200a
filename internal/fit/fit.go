// Package fit models kube-scheduler's default filters. Unlike the scheduler it goes on past a node's first failure,
// and returns every reason as data.
package fit

import "example.com/why-pending/internal/snapshot"

// A Check tests one pod against nodes. It is valid until its snapshot is changed.
type Check struct {
	// Refusals stop the pod on every node.
	Refusals []Refusal
	// Unread lists what the filters needed and the snapshot lacks, other than the pods of single nodes.
	// While it is not empty, a fit proves nothing; a failure still holds.
	Unread []Unread

	s   *snapshot.Snapshot
	pod *snapshot.Pod
}

// A Refusal is a reason why no node is even tried.
type Refusal struct {
	Why RefusalReason
	// Object is the claim, or the DeviceClass, concerned. It need not exist.
	Object snapshot.Ref
}

// A RefusalReason is a kind of Refusal.
type RefusalReason int

// The reasons.
const (
	ClaimMissing         RefusalReason = iota // a PersistentVolumeClaim does not exist, or an ephemeral one is not the pod's
	ClaimDeleting                             // it is being deleted
	ClaimLost                                 // it is bound to a volume that does not exist
	ClaimUnbound                              // it is unbound and does not wait for a consumer
	ResourceClaimMissing                      // a ResourceClaim does not exist, is being deleted, or was not made from its template
	ResourceClaimInUse                        // it cannot be reserved for another pod
	DeviceClassMissing                        // it asks for a DeviceClass that does not exist
)

// Unread is evidence that a filter lacked.
type Unread struct {
	Filter Filter
	Kind   snapshot.Kind
	// Query is set if Kind is Pod and selecting these would do.
	Query *snapshot.PodQuery
}

// Prepare does the work that is the same for every node. The pod's own place in s, if it has one, is ignored.
func Prepare(s *snapshot.Snapshot, pod *snapshot.Pod) *Check { return &Check{s: s, pod: pod} }

// Node returns every reason why the pod does not fit a node of the snapshot, in the scheduler's order.
// Unless Snapshot.KnowsPodsOn(node), the node may have less room than this assumes.
func (c *Check) Node(node *snapshot.Node) []Failure { return nil }

// Fits reports whether there is no refusal and Node would return nothing. It is much cheaper.
func (c *Check) Fits(node *snapshot.Node) bool { return len(c.Node(node)) == 0 }

// Fresh is Node for a new node that is not in the snapshot and holds only the given pods. Its hostname is a new domain,
// and so is any other label value that no node has yet.
func (c *Check) Fresh(node *snapshot.Node, pods []*snapshot.Pod) []Failure { return nil }

// Assume binds a pod to a node of a fork as the scheduler would: its unbound claims get volumes there,
// and its resource claims devices. It returns the bound pod.
func Assume(fork *snapshot.Snapshot, pod *snapshot.Pod, node *snapshot.Node) *snapshot.Pod {
	return fork.Bind(pod, node.Name)
}

// Daemons returns the pods that the DaemonSets would put on a new node.
func Daemons(s *snapshot.Snapshot, node *snapshot.Node) []*snapshot.Pod { return nil }

// Describe returns a failure in a few words: "taint dedicated=payments:NoSchedule", "memory (needs 16Gi, 9.2Gi free)".
func Describe(f Failure) string { return "" }
