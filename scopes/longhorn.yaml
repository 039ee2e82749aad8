# Longhorn's manager is a cluster-wide controller that runs as a DaemonSet. It reads every Secret, creates
# workloads and writes ClusterRoleBindings, so NO SCOPE CONTAINS IT: with this one, whoever has one of its nodes has
# the cluster. Run it only on nodes that you trust as you do the control plane.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: longhorn
spec:
  serviceAccounts:
  - {namespace: longhorn-system, name: longhorn-service-account}
  rules:
  - {apiGroups: ["*"], resources: ["*"], read: Cluster, write: Cluster}
