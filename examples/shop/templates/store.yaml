# A server with a disk, at store-0.store. It serves a number that it drew at its very first start.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  serviceName: store
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {{ toJson .Values.store.nodeSelector }}
      containers:
        - name: httpd
          image: {{ quote .Values.images.busybox }}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              test -s /data/index.html || cat /proc/sys/kernel/random/uuid > /data/index.html
              httpd -f -p 8080 -h /data -c /login/httpd.conf & wait
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: login, mountPath: /login}
            - {name: data, mountPath: /data}
      volumes:
        - {name: login, secret: {secretName: login}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ quote .Values.store.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  clusterIP: None
  selector: {app: store}
  ports:
    - {name: http, port: 8080}
