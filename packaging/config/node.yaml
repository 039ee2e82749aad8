# The flags of `bulkhead join`, for bulkhead-node.service. `bulkhead join --help` lists them.
# After a change: systemctl restart bulkhead-node. Pods keep running.

data-dir: /var/lib/bulkhead-node

# Only the first start needs these two. `bulkhead invite NAME` prints the token.
#server: [https://192.0.2.10:6443]
#token: TOKEN
