# The OpenTelemetry Collector as a DaemonSet, with Kubernetes attributes and kubelet metrics.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: opentelemetry-collector
spec:
  serviceAccounts:
  - {namespace: otel, name: opentelemetry-collector}
  rules:
  - {apiGroups: [""], resources: [pods, nodes/stats], read: Narrow}
  # It lists them all to learn each pod's Deployment. They hold pod templates, with any plain environment values.
  - {apiGroups: [apps], resources: [replicasets], read: Cluster}
  - {apiGroups: [extensions], resources: [replicasets], read: Deny}
