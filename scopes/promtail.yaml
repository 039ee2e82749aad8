# Promtail.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: promtail
spec:
  serviceAccounts:
  - {namespace: logging, name: promtail}
  rules:
  - {apiGroups: [""], resources: [pods, nodes], read: Narrow}
  - {apiGroups: [""], resources: [nodes/proxy], write: Own}
