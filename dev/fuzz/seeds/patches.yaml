apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, finalizers: [example.com/a]}
spec:
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec: {containers: [{name: a, image: a, env: [{name: A}, {name: B}]}]}
---
kind: Deployment
metadata: {$deleteFromPrimitiveList/finalizers: [example.com/a]}
spec:
  strategy: {$retainKeys: [type], type: Recreate}
  template: {spec: {containers: [{name: a, $setElementOrder/env: [{name: B}], env: [{name: A, $patch: delete}]}]}}
operations: [{op: copy, from: /spec/selector/matchLabels, path: /metadata/labels}, {op: add, path: /spec/replicas, value: 2}]
---
kind: Deployment
metadata: {name: web}
spec: {template: {spec: {containers: [{name: b, image: b, ports: [{containerPort: 80}]}]}}}
