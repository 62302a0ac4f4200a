package live

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"

	"example.com/why-pending/internal/snapshot"
)

// A mask says, by field number, what to cut from a protobuf message before it is decoded. Most of a pod is never
// read, and to skip bytes costs far less than to decode them. A field that the mask does not name is kept.
type mask []cut

// A cut drops a field whole, drops it if a test holds, cuts inside it, or leaves only one field inside it.
type cut struct {
	whole  bool
	when   func(value []byte) bool
	inside mask
	only   protowire.Number
	// spare, if it holds, keeps the field from any cut.
	spare func(value []byte) bool
}

var drop = cut{whole: true}

// and returns a mask with the cuts of more in place of m's.
func (m mask) and(more mask) mask {
	both := make(mask, max(len(m), len(more)))
	copy(both, m)
	for number, c := range more {
		if c.whole || c.when != nil || c.inside != nil || c.only != 0 {
			both[number] = c
		}
	}
	return both
}

// The numbers are those of k8s.io/api's generated.proto, and never change. A test holds the masks to what snapshot keeps.
var (
	unreadMeta = mask{
		2: drop, 4: drop, 7: drop, // generateName, selfLink, generation
		12: {when: isUnreadAnnotation}, // annotations
		17: drop,                       // managedFields
	}
	unreadContainer = cut{spare: mayBeAutoscaler, inside: mask{
		3: drop, 4: drop, 5: drop, 7: drop, 19: drop, // command, args, workingDir, env, envFrom
		9: drop, 21: drop, // volumeMounts, volumeDevices
		10: drop, 11: drop, 22: drop, 12: drop, // the probes, lifecycle
		13: drop, 20: drop, 14: drop, 23: drop, // terminationMessage*, imagePullPolicy, resizePolicy
	}}
	unreadPodSpec = mask{
		1: {when: isProjection}, // volumes
		2: unreadContainer, 20: unreadContainer,
		6: drop, 9: drop, 15: drop, // dnsPolicy, serviceAccount, imagePullSecrets
		16: drop, 17: drop, 23: drop, 26: drop, // hostname, subdomain, hostAliases, dnsConfig
		21: drop, 30: drop, 34: drop, // automountServiceAccountToken, enableServiceLinks, ephemeralContainers
	}
	unreadContainerStatus = cut{inside: mask{7: drop, 8: drop, 12: drop, 13: drop}} // imageID, containerID, volumeMounts, user
	unreadPodStatus       = mask{
		5: drop, 6: drop, 12: drop, 16: drop, 9: drop, 13: drop, // the addresses, qosClass, ephemeralContainerStatuses
		8: unreadContainerStatus, 10: unreadContainerStatus,
	}
	unreadTemplate   = cut{inside: mask{1: {inside: unreadMeta}, 2: {inside: unreadPodSpec}}}
	unreadNodeStatus = mask{
		5: drop, 6: drop, 8: drop, // addresses, daemonEndpoints, images
		9: drop, 10: drop, 11: drop, 12: drop, 13: drop, // volumesInUse, volumesAttached, config, runtimeHandlers, features
	}
)

// unreadOf returns the mask of a kind.
func unreadOf(kind snapshot.Kind) mask {
	const metadata, spec, status = 1, 2, 3
	m := mask{metadata: {inside: unreadMeta}, status: {}}
	switch kind {
	case snapshot.KindPod:
		m[spec].inside, m[status].inside = unreadPodSpec, unreadPodStatus
	case snapshot.KindNode:
		m[status].inside = unreadNodeStatus
	case snapshot.KindDeployment, snapshot.KindReplicaSet, snapshot.KindStatefulSet, snapshot.KindReplicationController:
		m[spec].inside = mask{3: unreadTemplate}
	case snapshot.KindDaemonSet:
		m[spec].inside = mask{2: unreadTemplate}
	case snapshot.KindJob:
		m[spec].inside = mask{6: unreadTemplate}
	}
	return m
}

func isUnreadAnnotation(entry []byte) bool { return !snapshot.KeepsAnnotation(field(entry, 1)) }

// mayBeAutoscaler holds at least where snapshot keeps a container's settings.
func mayBeAutoscaler(container []byte) bool {
	for _, text := range [...][]byte{field(container, 1), field(container, 2)} { // name, image
		if bytes.Contains(text, []byte("cluster-autoscaler")) || bytes.Contains(text, []byte("karpenter")) {
			return true
		}
	}
	return false
}

// isProjection reports whether a volume's only source is a Secret, the downward API, a ConfigMap or a projection.
func isProjection(volume []byte) bool {
	source := field(volume, 2)
	number, _, size := protowire.ConsumeField(source)
	return size == len(source) && (number == 6 || number == 16 || number == 19 || number == 26)
}

// field returns the value of a message's first field of that number, or nil.
func field(msg []byte, want protowire.Number) []byte {
	for len(msg) > 0 {
		number, value, size := nextField(msg)
		if size < 0 || number == want {
			return value
		}
		msg = msg[size:]
	}
	return nil
}

// nextField returns a message's first field. value is nil unless it has a length, and size is negative if it is malformed.
func nextField(msg []byte) (number protowire.Number, value []byte, size int) {
	// Most fields have a low number and are short.
	if len(msg) > 1 && msg[0] > 7 && msg[0]&0x87 == byte(protowire.BytesType) && msg[1] < 0x80 && int(msg[1])+2 <= len(msg) {
		size = int(msg[1]) + 2
		return protowire.Number(msg[0] >> 3), msg[2:size], size
	}
	number, wireType, head := protowire.ConsumeTag(msg)
	switch {
	case head < 0:
		return 0, nil, head
	case wireType == protowire.BytesType:
		value, size = protowire.ConsumeBytes(msg[head:])
	default:
		size = protowire.ConsumeFieldValue(number, wireType, msg[head:])
	}
	if size < 0 {
		return 0, nil, size
	}
	return number, value, head + size
}

// prune appends to out what the mask leaves of msg.
func (m mask) prune(out, msg []byte) ([]byte, error) {
	for len(msg) > 0 {
		number, value, size := nextField(msg)
		if size < 0 {
			return out, errMalformed
		}
		whole := msg[:size]
		msg = msg[size:]
		if int(number) >= len(m) {
			out = append(out, whole...)
			continue
		}
		switch c := &m[number]; {
		case c.whole || c.when != nil && c.when(value):
		case c.only != 0:
			if kept := field(value, c.only); kept != nil {
				out = protowire.AppendVarint(protowire.AppendTag(out, number, protowire.BytesType), uint64(protowire.SizeTag(c.only)+protowire.SizeBytes(len(kept))))
				out = protowire.AppendBytes(protowire.AppendTag(out, c.only, protowire.BytesType), kept)
			}
		case c.inside == nil || value == nil || c.spare != nil && c.spare(value):
			out = append(out, whole...)
		default:
			var err error
			if out, err = c.inside.pruneField(out, number, value); err != nil {
				return out, err
			}
		}
	}
	return out, nil
}

// pruneField appends a field whose value is pruned. Its length is not known beforehand, so it is written
// afterwards as a varint padded to four bytes, which hold more than maxObject.
func (m mask) pruneField(out []byte, number protowire.Number, value []byte) ([]byte, error) {
	out = append(protowire.AppendTag(out, number, protowire.BytesType), 0, 0, 0, 0)
	start := len(out)
	out, err := m.prune(out, value)
	n := len(out) - start
	copy(out[start-4:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n>>21) & 0x7f})
	return out, err
}
