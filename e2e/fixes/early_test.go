package fixes

import (
	"strings"

	"example.com/why-pending/rules"
)

// criticalPodsNeedQuota is the admission setting with which GKE keeps the system priority classes for namespaces that have a quota for them.
const criticalPodsNeedQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}]
`

func admission() []situation {
	two := nodes("a1", "b1")
	quota := func(hard string) string {
		return manifest("v1", "ResourceQuota", "compute", "", "spec: {hard: {"+hard+"}}")
	}
	limits := func(item string) string {
		return manifest("v1", "LimitRange", "bounds", "", "spec: {limits: [{type: Container, "+item+"}]}")
	}
	const restricted = "kubectl label namespace shop pod-security.kubernetes.io/enforce=restricted"
	const gate = "schedulingGates: [{name: example.com/hold}]"
	var all []situation
	for _, kind := range []string{"deployment", "statefulset", "daemonset", "job"} {
		all = append(all,
			blocked("a quota", rules.QuotaExceeded, kind, 3, "", two, quota("requests.cpu: 1, requests.memory: 1200Mi")),
			blocked("Pod Security", rules.AdmissionDenied, kind, 2, "", two, restricted),
			blocked("a gate", rules.SchedulingGated, kind, 2, gate, two),
		)
	}
	all[0].sampled = true
	return append(all,
		blocked("a gate", rules.SchedulingGated, "pod", 1, gate, two),
		blocked("a quota, then a taint", rules.QuotaExceeded, "deployment", 2, "", tainted("a1", "batch"), quota("pods: 0")),
		blocked("no quota left to surge", rules.QuotaExceeded, "deployment", 2, "", two, quota("pods: 2")).then(newImage),
		blocked("a quota on limits", rules.QuotaExceeded, "deployment", 2, "", two, quota("limits.memory: 10Gi")),
		situation{name: "a quota on storage", cause: rules.QuotaExceeded, kind: "statefulset", steps: []string{
			two, storage, quota("requests.storage: 15Gi"), workload("statefulset", "web", 3, "", "volumeClaimTemplates: [{metadata: {name: data}, "+claimSpec("disk", "ReadWriteOnce")+"}]"),
		}},
		blocked("a class that needs a quota", rules.QuotaExceeded, "deployment", 2, "priorityClassName: system-cluster-critical", two),
		blocked("above a LimitRange", rules.AdmissionDenied, "deployment", 2, strings.Replace(small, "resources: {", "resources: {limits: {memory: 4Gi}, ", 1), two, limits("max: {memory: 1Gi}")),
		blocked("below a LimitRange", rules.AdmissionDenied, "deployment", 2, "", two, limits("min: {cpu: 100m}")),
		blocked("no ServiceAccount", rules.AdmissionDenied, "deployment", 2, "serviceAccountName: billing", two),
		blocked("a mistyped ServiceAccount", rules.AdmissionDenied, "deployment", 2, "serviceAccountName: biling", two, manifest("v1", "ServiceAccount", "billing", "", "")),
		blocked("a mistyped PriorityClass", rules.AdmissionDenied, "statefulset", 2, "priorityClassName: hihg-priority", two, manifest("scheduling.k8s.io/v1", "PriorityClass", "high-priority", "", "value: 100")),
		blocked("no RuntimeClass", rules.AdmissionDenied, "deployment", 2, "runtimeClassName: gvisor", two),
		blocked("another scheduler", rules.SchedulerAbsent, "job", 2, "schedulerName: volcano", two),
		blocked("another scheduler", rules.SchedulerAbsent, "deployment", 2, "schedulerName: volcano", two),
		blocked("another scheduler", rules.SchedulerAbsent, "pod", 1, "schedulerName: volcano", two),
	)
}

var storage = manifest("storage.k8s.io/v1", "CSIDriver", "disk.lab.invalid", "", "spec: {}") + "\n---\n" +
	manifest("storage.k8s.io/v1", "StorageClass", "disk", "", "provisioner: disk.lab.invalid, volumeBindingMode: WaitForFirstConsumer")

// claimSpec returns the spec of a claim of 10Gi. The class may be null.
func claimSpec(class, mode string) string {
	return "spec: {storageClassName: " + class + ", accessModes: [" + mode + "], resources: {requests: {storage: 10Gi}}}"
}

func claims() []situation {
	two := nodes("a1", "b1")
	claim := func(meta, class, mode string) string {
		return manifest("v1", "PersistentVolumeClaim", "data", meta, claimSpec(class, mode))
	}
	mounts := func(name string) string {
		return "volumes: [{name: conf, configMap: {name: conf}}, {name: data, persistentVolumeClaim: {claimName: " + name + "}}]"
	}
	const once = "ReadWriteOnce"
	all := []situation{
		blocked("a mistyped claim", rules.PVCMissing, "deployment", 1, mounts("date"), two, storage, claim("", "disk", once)),
		blocked("a mistyped claim", rules.PVCMissing, "pod", 1, mounts("date"), two, storage, claim("", "disk", once)),
		blocked("a mistyped class", rules.PVCUnbound, "deployment", 1, mounts("data"), two, storage, claim("", "disc", once)),
		blocked("no class and no default", rules.PVCUnbound, "deployment", 1, mounts("data"), two, storage, claim("", "null", once)),
		blocked("a mistyped class of an ephemeral volume", rules.PVCUnbound, "deployment", 2, "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {"+claimSpec("disc", once)+"}}}]", two, storage),
		blocked("a claim tied to a deleted node", rules.PVCUnbound, "deployment", 1, mounts("data"), two, storage, claim("annotations: {volume.kubernetes.io/selected-node: gone}", "disk", once)),
		blocked("a rollout on a ReadWriteOncePod claim", rules.VolumeInUse, "deployment", 1, mounts("data"), two, storage, claim("", "disk", "ReadWriteOncePod")).
			then("kubectl -n shop rollout status deployment/web --timeout=1m", newImage),
		blocked("replicas on a ReadWriteOncePod claim", rules.VolumeInUse, "deployment", 2, mounts("data"), two, storage, claim("", "disk", "ReadWriteOncePod")),
		blocked("a selector against the volume's zone", rules.VolumeZoneConflict, "deployment", 1, mounts("data")+", nodeSelector: {"+zone+": zone-b}", two, storage,
			claim("annotations: {volume.kubernetes.io/selected-node: a1}", "disk", once), "kubectl -n shop wait --for=jsonpath={.status.phase}=Bound pvc/data --timeout=1m"),
		blocked("the attach limit", rules.VolumeLimit, "deployment", 2, "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {"+claimSpec("disk", once)+"}}}]", nodes("a1"), storage,
			"{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a1}, spec: {drivers: [{name: disk.lab.invalid, nodeID: a1, allocatable: {count: 1}}]}}"),
	}
	if *version < "1.34" {
		return all
	}
	return append(all, blocked("a mistyped claim template", rules.ResourceClaim, "deployment", 1, "resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpus}]", two,
		manifest("resource.k8s.io/v1", "DeviceClass", "gpu", "", "spec: {}"),
		manifest("resource.k8s.io/v1", "ResourceSlice", "a1", "", "spec: {driver: gpu.lab.invalid, nodeName: a1, pool: {name: a1, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}]}"),
		manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "one-gpu", "", "spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}")))
}
