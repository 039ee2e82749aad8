# The flags of `bulkhead up`, for bulkhead-server.service. `bulkhead up --help` lists them.
# After a change: systemctl restart bulkhead-server. Pods keep running.

data-dir: /var/lib/bulkhead

# To let other machines join, listen beyond loopback, and add any other name that they will use.
#listen: 0.0.0.0:6443
#tls-san: [cluster.example.com]

# To run the example.
#example: true

# To run no pods on this machine.
#no-node: true
