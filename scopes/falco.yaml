# Falco.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: falco
spec:
  serviceAccounts:
  - {namespace: falco, name: falco}
  rules:
  - {apiGroups: [""], resources: [configmaps], namespaces: [falco], read: Cluster}
  # The driver loader may record its choice here, in the configuration that Falco reads on every node.
  # If you choose the driver yourself, remove this rule.
  - {apiGroups: [""], resources: [configmaps], namespaces: [falco], names: [falco], write: Cluster, mutable: [/data/falco.yaml]}
  - {apiGroups: [""], resources: [configmaps], write: Deny}
