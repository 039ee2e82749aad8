# The flags of `bulkhead store serve`, for bulkhead-gate.service, which runs as the user
# bulkhead-gate. `bulkhead store serve --help` lists them.

# The unit can write nowhere else.
data-dir: /var/lib/bulkhead-gate

# To serve other machines. The group bulkhead-gate must be able to read the key.
#listen-client-urls: [http://127.0.0.1:2379, https://192.0.2.10:2379]
#cert-file: /etc/bulkhead/gate.crt
#key-file: /etc/bulkhead/gate.key
#trusted-ca-file: /etc/bulkhead/gate-ca.crt
#client-cert-auth: true
