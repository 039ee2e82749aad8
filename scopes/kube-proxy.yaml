# kube-proxy works under the default scope. This adds nothing to it: it silences the warning, and refuses
# any token of the account that has no node.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: kube-proxy
spec:
  serviceAccounts:
  - {namespace: kube-system, name: kube-proxy}
  rules:
  - {apiGroups: [""], resources: [nodes], read: Own}
