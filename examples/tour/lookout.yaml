# For the README's tour: a DaemonSet with far more rights than it needs, as many add-ons have.
# On stock Kubernetes its token, taken from any one node, owns the cluster.

apiVersion: v1
kind: ServiceAccount
metadata:
  name: lookout
  namespace: example
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lookout
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: lookout
    namespace: example
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lookout
  namespace: example
spec:
  selector:
    matchLabels:
      app: lookout
  template:
    metadata:
      labels:
        app: lookout
    spec:
      serviceAccountName: lookout
      containers:
        - name: lookout
          # It looks at its token, and waits.
          image: bulkhead.local/self
          args: [example, /var/run/secrets/kubernetes.io/serviceaccount/token]
