{apiVersion: v1, kind: Service, metadata: {name: inner}, spec: {clusterIP: 10.96.77.10, selector: {app: web}, sessionAffinity: ClientIP, ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com.}}
---
apiVersion: v1
kind: Service
metadata: {name: outer}
spec:
  type: LoadBalancer
  clusterIP: 10.96.77.11
  externalIPs: [192.0.2.1]
  externalTrafficPolicy: Local
  healthCheckNodePort: 31771
  loadBalancerSourceRanges: [192.0.2.0/24]
  ports: [{port: 80, nodePort: 31770}]
status: {loadBalancer: {ingress: [{ip: 192.0.2.9}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: web}, subsets: [{addresses: [{ip: 192.0.2.2}, {ip: 192.0.2.1}], ports: [{name: b, port: 80}, {name: a, port: 81}]}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web}, addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [192.0.2.1], hints: {forZones: [{name: a}]}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  tls: [{hosts: [a.example], secretName: s}]
  rules: [{host: "*.example", http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
status: {loadBalancer: {ingress: [{hostname: lb.example}]}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: specimen}, spec: {controller: example.com/c, parameters: {apiGroup: example.com, kind: K, name: p}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, egress: [{ports: [{port: 80, endPort: 90}], to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]}]}
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: specimen}, spec: {cidrs: [10.97.0.0/16]}}
---
{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.77}, spec: {parentRef: {resource: services, namespace: a, name: b}}}
