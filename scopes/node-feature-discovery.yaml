# Node Feature Discovery's worker. Its master turns what a worker reports into labels of that worker's node.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: node-feature-discovery
spec:
  serviceAccounts:
  - {namespace: node-feature-discovery, name: node-feature-discovery-worker}
  rules:
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures]
    read: Own
    write: Own
    nodeIs: {fields: [metadata.name], labels: [nfd.node.kubernetes.io/node-name]}
