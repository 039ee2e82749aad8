# The node plugin of the AWS EBS CSI driver.
apiVersion: bulkhead.dev/v1
kind: NodeScope
metadata:
  name: aws-ebs-csi-driver
spec:
  serviceAccounts:
  - {namespace: kube-system, name: ebs-csi-node-sa}
  rules:
  # No field selector can name an attachment's node.
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], read: Narrow}
  # It lifts its start-up taint, and so can lift any taint of its node. If you set none, remove write and mutable.
  - {apiGroups: [""], resources: [nodes], read: Narrow, write: Own, mutable: [/spec/taints]}
