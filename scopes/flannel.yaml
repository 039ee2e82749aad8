# flannel. The defaults let it annotate its own Node and set that Node's conditions.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: flannel
spec:
  serviceAccounts:
  - {namespace: kube-flannel, name: flannel}
  rules:
  # It routes to its peers, so Narrow would cut it off from them.
  - {apiGroups: [""], resources: [nodes], read: Cluster}
