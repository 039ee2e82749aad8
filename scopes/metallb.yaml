# MetalLB's speaker, and frr-k8s.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: metallb-speaker
spec:
  serviceAccounts:
  - {namespace: metallb-system, name: metallb-speaker}
  rules:
  # The speakers elect among themselves who announces an address.
  - {apiGroups: [""], resources: [nodes], read: Cluster}
  - {apiGroups: [""], resources: [pods, secrets, configmaps], namespaces: [metallb-system], read: Cluster}
  # Its events are about Services.
  - {apiGroups: [""], resources: [events], write: Cluster}
  - {apiGroups: [metallb.io, frrk8s.metallb.io], resources: ["*"], read: Cluster}
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicel2statuses/status, servicebgpstatuses, servicebgpstatuses/status]
    write: Own
    nodeIs: {labels: [metallb.io/node]}
  # Nothing that a rule can test ties these to a node, so one speaker can configure BGP on all.
  - {apiGroups: [metallb.io], resources: [configurationstates, configurationstates/status], write: Cluster}
  - {apiGroups: [frrk8s.metallb.io], resources: [frrconfigurations], write: Cluster}
---
# The chart gives this account to its status cleaner too, a Deployment that writes a webhook's configuration and
# removes other nodes' states. This scope refuses both: give that Deployment an account of its own.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: metallb-frr-k8s
spec:
  serviceAccounts:
  - {namespace: metallb-system, name: metallb-frr-k8s-controller}
  rules:
  - {apiGroups: [""], resources: [nodes, pods], read: Narrow}
  # BGP passwords.
  - {apiGroups: [""], resources: [secrets], namespaces: [metallb-system], read: Cluster, write: Deny}
  - {apiGroups: [frrk8s.metallb.io], resources: ["*"], read: Cluster}
  - apiGroups: [frrk8s.metallb.io]
    resources: [frrnodestates, frrnodestates/status]
    write: Own
    nodeIs: {fields: [metadata.name]}
  - apiGroups: [frrk8s.metallb.io]
    resources: [bgpsessionstates, bgpsessionstates/status]
    write: Own
    nodeIs: {labels: [frrk8s.metallb.io/node]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], read: Deny, write: Deny}
