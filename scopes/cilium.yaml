# Cilium's agent. Its Envoy DaemonSet holds no grants.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: cilium
spec:
  serviceAccounts:
  - {namespace: kube-system, name: cilium}
  rules:
  - {apiGroups: [""], resources: [nodes], read: Cluster}
  # With the CiliumEndpoint CRD on, it selects its own pods.
  - {apiGroups: [""], resources: [pods], read: Own}
  - {apiGroups: [""], resources: [configmaps], namespaces: [kube-system], names: [cilium-config], read: Cluster}
  - {apiGroups: [""], resources: [configmaps], read: Own}
  # The operator copies here the Secrets that network policies name.
  - {apiGroups: [""], resources: [secrets], namespaces: [cilium-secrets], read: Cluster}
  - {apiGroups: [cilium.io], resources: ["*"], read: Cluster}
  - apiGroups: [cilium.io]
    resources: [ciliumnodes, ciliumnodes/status, ciliumbgpnodeconfigs/status]
    write: Own
    nodeIs: {fields: [metadata.name]}
  - apiGroups: [cilium.io]
    resources: [ciliumendpoints, ciliumendpoints/status]
    write: Own
    nodeIs: {pod: true}
  # Identities are shared by all nodes.
  - {apiGroups: [cilium.io], resources: [ciliumidentities], write: Cluster}
  - {apiGroups: [cilium.io], resources: [ciliuml2announcementpolicies/status], write: Cluster, mutable: [/status]}
