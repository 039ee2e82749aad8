apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, finalizers: [kubernetes.io/pvc-protection]}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: v, dataSource: {kind: PersistentVolumeClaim, name: other}}
status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: specimen-csi, finalizers: [kubernetes.io/pv-protection]}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: csi.example.com, volumeHandle: h, nodePublishSecretRef: {namespace: a, name: b}}}
status: {phase: Available}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: specimen-local, finalizers: [kubernetes.io/pv-protection]}
spec:
  accessModes: [ReadWriteOncePod]
  capacity: {storage: 1Gi}
  local: {path: /mnt}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: specimen}, provisioner: example.com/p, parameters: {a: b}, allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b]}]}]}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: specimen, finalizers: [kubernetes.io/vac-protection]}, driverName: d, parameters: {a: b}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: specimen}, spec: {tokenRequests: [{audience: a}]}}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: specimen}, spec: {drivers: [{name: d, nodeID: i, topologyKeys: [a]}]}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: room}, storageClassName: c, capacity: 1Gi}
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: specimen}, spec: {attacher: d, nodeName: one, source: {persistentVolumeName: v}}, status: {attached: true}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: specimen}, spec: {selectors: [{cel: {expression: "true"}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: c}}]}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: a, firstAvailable: [{name: b, deviceClassName: c}]}]}}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: specimen}, spec: {driver: d.example, nodeName: one, pool: {name: p, generation: 1, resourceSliceCount: 1}, devices: [{name: a}]}}
