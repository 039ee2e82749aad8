{{- $password := toString .Values.password }}
{{- if not (regexMatch "^[A-Za-z0-9_-]+$" $password) }}
{{- fail "choose a password of letters, digits, - and _ with --set-string password=..." }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: login
stringData:
  httpd.conf: {{ printf "/:shop:%s\n" $password | quote }}
