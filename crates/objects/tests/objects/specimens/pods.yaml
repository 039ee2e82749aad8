apiVersion: v1
kind: PodTemplate
metadata: {name: containers}
template:
  metadata:
    labels: {app: web}
    annotations: {container.apparmor.security.beta.kubernetes.io/main: runtime/default, controller.kubernetes.io/pod-deletion-cost: "5"}
  spec:
    resourceClaims: [{name: gpu, resourceClaimName: gpu}]
    volumes: [{name: data}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
    initContainers: [{name: init, image: "busybox:1"}, {name: sidecar, image: proxy, restartPolicy: Always}]
    containers:
    - name: main
      image: registry.example:5000/web
      ports: [{name: http, containerPort: 80, hostPort: 8080}]
      env:
      - {name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}
      - {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
      - {name: C, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      envFrom: [{prefix: X_, configMapRef: {name: c}}]
      resources: {limits: {cpu: 1, memory: 1Gi, example.com/gpu: 1, hugepages-2Mi: 4Mi}, requests: {cpu: 0.5}, claims: [{name: gpu}]}
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      volumeMounts: [{name: data, mountPath: /data, subPath: a/b}]
      volumeDevices: [{name: disk, devicePath: /dev/disk}]
      livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-A, value: b}]}}
      readinessProbe: {grpc: {port: 90}}
      lifecycle: {preStop: {sleep: {seconds: 5}}}
      securityContext: {allowPrivilegeEscalation: false, seccompProfile: {type: Localhost, localhostProfile: a.json}, appArmorProfile: {type: RuntimeDefault}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: volumes}
template:
  spec:
    containers: [{name: main, image: web}]
    volumes:
    - {name: secret, secret: {secretName: s, items: [{key: k, path: p}]}}
    - {name: host, hostPath: {path: /var}}
    - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
    - {name: csi, csi: {driver: csi.example.com, nodePublishSecretRef: {name: s}}}
    - {name: own, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}
    - {name: nfs, nfs: {server: s, path: /p}}
    - name: all
      projected:
        sources:
        - serviceAccountToken: {path: token}
        - configMap: {name: c, items: [{key: k, path: p}]}
        - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}, {path: cpu, resourceFieldRef: {containerName: main, resource: limits.memory}}]}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: placement}
template:
  spec:
    containers: [{name: main, image: web, resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]
    resources: {requests: {cpu: 2}, limits: {cpu: 2}}
    os: {name: linux}
    hostUsers: false
    dnsPolicy: None
    dnsConfig: {nameservers: [192.0.2.1], searches: [example.com], options: [{name: ndots}]}
    hostAliases: [{ip: 192.0.2.2, hostnames: [a.example]}]
    securityContext: {sysctls: [{name: net.core.somaxconn, value: "1"}], supplementalGroups: [5], appArmorProfile: {type: Localhost, localhostProfile: p}}
    nodeSelector: {disk: ssd}
    tolerations: [{key: k, value: v, effect: NoExecute, tolerationSeconds: 5}]
    schedulingGates: [{name: example.com/wait}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [b]}], matchFields: [{key: metadata.name, operator: In, values: [one]}]}]
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, podAffinityTerm: {topologyKey: zone, namespaces: [a], matchLabelKeys: [app], labelSelector: {matchExpressions: [{key: a, operator: Exists}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: gated, labels: {app: web}, annotations: {container.apparmor.security.beta.kubernetes.io/main: unconfined}}
spec:
  serviceAccountName: default
  automountServiceAccountToken: false
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations: [{operator: Exists}]
  restartPolicy: Never
  hostNetwork: true
  activeDeadlineSeconds: 50
  schedulingGates: [{name: wait}]
  nodeSelector: {disk: ssd}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}]
  containers: [{name: main, image: web, ports: [{containerPort: 80}], resources: {limits: {cpu: 1, memory: 1Gi}}}]
status:
  phase: Running
  podIPs: [{ip: 192.0.2.5}]
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  conditions: [{type: Ready, status: "True"}]
  containerStatuses: [{name: main, restartCount: 2, state: {terminated: {exitCode: 1}}}]
