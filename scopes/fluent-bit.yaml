# Fluent Bit, which looks up the pods whose logs it finds.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: fluent-bit
spec:
  serviceAccounts:
  - {namespace: logging, name: fluent-bit}
  rules:
  - {apiGroups: [""], resources: [pods], read: Narrow}
