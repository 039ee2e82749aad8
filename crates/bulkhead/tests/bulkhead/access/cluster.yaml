apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
- {apiVersion: bulkhead.dev/v1, kind: Enrolment, metadata: {name: a}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: shop, name: default}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {namespace: shop, name: agent}}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: web}
  spec:
    nodeName: a
    containers: [{name: main, image: example.test/web, envFrom: [{secretRef: {name: db}}]}]
- apiVersion: v1
  kind: Pod
  metadata:
    namespace: shop
    name: agent-a
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: "1", controller: true}]
  spec: {nodeName: a, serviceAccountName: agent, containers: [{name: main, image: example.test/agent}]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: agent}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
  subjects: [{kind: ServiceAccount, namespace: shop, name: agent}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {namespace: shop, name: reader}
  rules:
  - {apiGroups: [""], resources: [pods, pods/log], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [db], verbs: [get]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {namespace: shop, name: readers}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
  subjects: [{kind: Group, name: devs}, {kind: User, name: ann}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {namespace: shop, name: typo}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: raeder}
  subjects: [{kind: User, name: cy}]
