# Logs the pods of its node. Its role covers every pod of the namespace, but a DaemonSet's token is
# good for its own node only: without the selector, it gets 403.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lookout
spec:
  selector:
    matchLabels: {app: lookout}
  template:
    metadata:
      labels: {app: lookout}
    spec:
      serviceAccountName: lookout
      containers:
        - name: kubectl
          image: {{ quote .Values.images.kubectl }}
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do
                kubectl get pods --field-selector "spec.nodeName=$NODE" --watch --output name
                sleep 5
              done & wait
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lookout
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lookout
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lookout
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lookout}
subjects:
  - {kind: ServiceAccount, name: lookout, namespace: {{ quote .Release.Namespace }}}
