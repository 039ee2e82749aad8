# The flags of `bulkhead guard run`, for bulkhead-guard.service. Its address and its mode are those
# that `bulkhead guard init` was given.

# The unit can write nowhere else.
dir: /etc/bulkhead-guard
kubeconfig: /etc/bulkhead-guard/guard.kubeconfig

#log: info
