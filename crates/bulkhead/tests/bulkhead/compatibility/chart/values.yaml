greeting: hello
replicas: 1
secret: true
