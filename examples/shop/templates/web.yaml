# Web servers on as many nodes as there are, behind one name. Each says which pod it is.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{ int .Values.web.replicas }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: httpd
          image: {{ quote .Values.images.busybox }}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              hostname > /pages/index.html
              httpd -f -p 8080 -h /pages -c /login/httpd.conf & wait
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: login, mountPath: /login}
            - {name: pages, mountPath: /pages}
      volumes:
        - {name: login, secret: {secretName: login}}
        - {name: pages, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
