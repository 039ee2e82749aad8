# A node can read the Secrets of its own pods, and no others. To see it:
#
#     bulkhead up --example      # which applies its own copy of this file
#     kubectl logs -n example reader

apiVersion: v1
kind: Namespace
metadata:
  name: example
---
# The pod below uses this Secret, so its node may read it while the pod runs.
apiVersion: v1
kind: Secret
metadata:
  name: for-the-pod
  namespace: example
stringData:
  password: open-sesame
---
# No pod uses this one, so the node is refused it.
apiVersion: v1
kind: Secret
metadata:
  name: for-nobody
  namespace: example
stringData:
  password: stays-on-the-server
---
apiVersion: v1
kind: Pod
metadata:
  name: reader
  namespace: example
spec:
  containers:
    - name: reader
      # Bulkhead's own binary as an image, which needs no registry. It reads the
      # file, logs what kind of file system holds it, and waits.
      image: bulkhead.local/self
      args: [example, /secret/password]
      volumeMounts:
        - name: secret
          mountPath: /secret
  volumes:
    - name: secret
      secret:
        secretName: for-the-pod
