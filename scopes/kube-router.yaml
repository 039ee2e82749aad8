# kube-router, as router and firewall.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: kube-router
spec:
  serviceAccounts:
  - {namespace: kube-system, name: kube-router}
  rules:
  # It peers with all nodes, and a network policy can select any pod.
  - {apiGroups: [""], resources: [nodes, pods], read: Cluster}
  # Only --run-loadbalancer uses these two.
  - {apiGroups: [coordination.k8s.io], resources: [leases], read: Deny, write: Deny}
  - {apiGroups: [""], resources: [services/status], write: Deny}
  - {apiGroups: [extensions], resources: [networkpolicies], read: Deny}
