apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: default
    uid: 7c1f0a52-0000-4000-8000-000000000001
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {kubernetes.io/metadata.name: default, team: shop}
  spec: {finalizers: [kubernetes]}
  status: {phase: Active}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    name: cart
    namespace: default
    uid: 7c1f0a52-0000-4000-8000-000000000002
    creationTimestamp: "2026-06-01T11:00:00Z"
    generation: 3
    finalizers: [example.com/never]
  spec: {minAvailable: 2}
  status: {observedGeneration: 3, currentHealthy: 2, desiredHealthy: 2, disruptionsAllowed: 0, expectedPods: 2}
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: general
    uid: 7c1f0a52-0000-4000-8000-000000000003
    creationTimestamp: "2026-05-01T00:00:00Z"
    generation: 1
  spec: {limits: {cpu: 8}}
  status: {resources: {cpu: "8"}}
