apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app: web}
  annotations: {Example.com/note: any text}
  finalizers: [example.com/keep]
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]
data: {a.txt: text}
binaryData: {b.bin: AAE=}
immutable: true
---
{apiVersion: v1, kind: Secret, metadata: {name: opaque}, data: {a: AAE=}, stringData: {b: text}, immutable: true}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, data: {tls.crt: AAE=, tls.key: AAE=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: docker}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: legacy-docker}, type: kubernetes.io/dockercfg, stringData: {.dockercfg: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: ssh}, type: kubernetes.io/ssh-auth, stringData: {ssh-privatekey: k}}
---
{apiVersion: v1, kind: Secret, metadata: {name: basic}, type: kubernetes.io/basic-auth, stringData: {username: u}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token, annotations: {kubernetes.io/service-account.name: a}}, type: kubernetes.io/service-account-token}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: s, namespace: other}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: specimen}, spec: {finalizers: [example.com/clean]}, status: {phase: Active}}
---
apiVersion: v1
kind: Node
metadata: {name: specimen, labels: {node-role.kubernetes.io/edge: ""}}
spec: {podCIDR: 10.1.0.0/24, providerID: p, unschedulable: true, taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}, {key: k, value: v, effect: NoExecute}]}
status: {capacity: {cpu: 2, pods: 10}, addresses: [{type: InternalIP, address: 192.0.2.1}], conditions: [{type: Ready, status: "False"}]}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: me}}
---
{apiVersion: v1, kind: Event, metadata: {name: old}, involvedObject: {kind: Pod, name: web, namespace: specimens}, source: {component: c, host: h}, message: m}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new}
eventTime: "2020-01-01T00:00:00.000000Z"
regarding: {kind: Pod, name: web, namespace: specimens}
reportingController: example.com/c
reportingInstance: i
action: Start
reason: Started
type: Normal
series: {count: 2, lastObservedTime: "2020-01-01T00:00:00.000000Z"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: bounds}
spec:
  limits:
  - {type: Container, min: {cpu: 100m}, max: {cpu: 2}, default: {cpu: 1}, maxLimitRequestRatio: {cpu: 4}}
  - {type: PersistentVolumeClaim, max: {storage: 1Ti}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: share}
spec:
  hard: {pods: 5, limits.cpu: 2}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: 5, limits.cpu: 2}, used: {pods: 1}}
