# The password of the user `shop`, for the web servers and the store: letters, digits, `-` and `_`.
password: ""

images:
  # Any image with busybox's sh and httpd.
  busybox: busybox:1.37
  # Any image with sh and kubectl.
  kubectl: alpine/kubectl:1.34.1

web:
  replicas: 3

store:
  size: 10Mi
  # Its data stays on the node where it first runs.
  nodeSelector: {}
