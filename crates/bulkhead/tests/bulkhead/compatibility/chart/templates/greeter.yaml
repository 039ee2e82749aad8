apiVersion: example.com/v1
kind: Greeting
metadata: {name: greeter}
text: {{ .Values.greeting }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: greeter}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: greeter}}
  template:
    metadata: {labels: {app: greeter}}
    spec:
      containers:
        - {name: greeter, image: "registry.invalid/greeter:1", ports: [{containerPort: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: greeter}
spec:
  selector: {app: greeter}
  ports: [{port: 80}]
{{- if .Values.secret }}
---
apiVersion: v1
kind: Secret
metadata: {name: greeter}
stringData: {password: friend}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeter-hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data: {revision: "{{ .Release.Revision }}"}
