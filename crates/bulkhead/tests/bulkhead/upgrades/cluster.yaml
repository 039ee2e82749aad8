# What a recorded cluster is given.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: agent, namespace: shop}}
  - apiVersion: v1
    kind: Secret
    metadata: {name: database, namespace: shop}
    stringData: {password: for-tests-only}
    data: {binary: AP8KgA==}
  - apiVersion: v1
    kind: Secret
    metadata:
      name: generated
      namespace: shop
      annotations: {secrets.bulkhead.dev/generate: random}
  - apiVersion: v1
    kind: Secret
    type: kubernetes.io/service-account-token
    metadata:
      name: token
      namespace: shop
      annotations: {kubernetes.io/service-account.name: default}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: settings, namespace: shop}
    data: {greeting: hello, text: "Grüße\t\"世界\"\n"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: viewers, namespace: shop}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects:
      - {kind: Group, name: viewers}
      - {kind: ServiceAccount, name: default, namespace: shop}
  - apiVersion: bulkhead.dev/v1
    kind: NodeScope
    metadata: {name: agent}
    spec:
      serviceAccounts: [{namespace: shop, name: agent}]
      rules:
        - {apiGroups: [""], resources: [nodes], read: Narrow, write: Own, mutable: [/metadata/annotations]}
        - {apiGroups: [example.com], resources: [widgets], read: Own, nodeIs: {fields: [spec.node]}}
  - apiVersion: v1
    kind: Service
    metadata: {name: web, namespace: shop}
    spec:
      type: NodePort
      clusterIP: 10.96.0.80
      selector: {app: web}
      ports: [{port: 80, nodePort: 30080}]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          nodeSelector: {site: nowhere}
          containers: [{name: web, image: bulkhead.local/self}]
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: keeper, namespace: shop}
    spec:
      nodeSelector: {site: oslo}
      containers:
        - name: settings
          image: bulkhead.local/self
          args: [example, /settings/greeting]
          volumeMounts: [{name: settings, mountPath: /settings}]
        - name: data
          image: bulkhead.local/self
          args: [example, /data/kept]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: settings, configMap: {name: settings}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: exposed, namespace: shop}
    spec:
      nodeName: lost
      containers: [{name: app, image: bulkhead.local/self, envFrom: [{secretRef: {name: database}}]}]
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {plural: widgets, kind: Widget}
      versions:
        - name: v1
          served: true
          storage: true
          schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  - apiVersion: example.com/v1
    kind: Widget
    metadata: {name: first, namespace: shop}
    spec: {node: edge, count: 9007199254740993, ratio: 0.1, parts: [{}, [], "", false]}
