# Istio's CNI node agent, in sidecar mode.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: istio-cni
spec:
  serviceAccounts:
  - {namespace: istio-system, name: istio-cni}
  rules:
  - {apiGroups: [""], resources: [pods, nodes], read: Narrow}
