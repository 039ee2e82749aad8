# Datadog's node agent. The cluster agent is a Deployment, and is not scoped.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: datadog
spec:
  serviceAccounts:
  - {namespace: datadog, name: datadog}
  rules:
  - {nonResourceURLs: [/metrics, /metrics/slis], read: Cluster}
  - {apiGroups: [coordination.k8s.io], resources: [leases], read: Cluster}
  # Granted for other distributions.
  - {apiGroups: [metrics.eks.amazonaws.com, security.openshift.io], resources: ["*"], read: Deny, write: Deny}
