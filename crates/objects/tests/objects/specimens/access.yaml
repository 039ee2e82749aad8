{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "a:b"}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: specimen}
rules: [{nonResourceURLs: [/healthz], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {kind: Role, name: "a:b"}, subjects: [{kind: User, name: u}, {kind: ServiceAccount, name: s}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: specimen}, roleRef: {kind: ClusterRole, name: specimen}, subjects: [{kind: ServiceAccount, name: s, namespace: specimens}]}
---
apiVersion: authorization.k8s.io/v1
kind: SubjectAccessReview
spec: {user: u, resourceAttributes: {verb: list, fieldSelector: {requirements: [{key: a, operator: In, values: [b]}]}, labelSelector: {rawSelector: a=b}}}
---
{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, spec: {nonResourceAttributes: {path: /, verb: get}}}
---
{apiVersion: authorization.k8s.io/v1, kind: LocalSubjectAccessReview, spec: {groups: [g], resourceAttributes: {namespace: specimens}}}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: specimen}
spec: {request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHU01FWUNBUUF3RXpFUk1BOEdBMVVFQXd3SWMzQmxZMmx0Wlc0d0tqQUZCZ01yWlhBRElRQmFRc2dHSmRtOQo3WTVhYWZhQndqdEpaNkpwME8ya1hNYnFDTTk0dFpaN3U2QUFNQVVHQXl0bGNBTkJBT1Flc2dRWnZCUFk5blExClNhQ2NTdnFPVG1OWjJxcDk2QmxvbitCb0lCZWY1anRMQjVQMU9EaHRUUTl0emNTRExJK1NubFdndElUZzlJeUIKbEtCMThBST0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==, username: admin, signerName: example.com/signer, usages: [client auth], expirationSeconds: 7200}
status: {conditions: [{type: Checked, status: "True"}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: specimen}
webhooks:
- name: a.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {service: {namespace: a, name: b, path: /c}}
  rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]
  matchConditions: [{name: a, expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: specimen}
webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://a.example/b"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: specimen}
spec:
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]}
  validations: [{expression: "true"}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: specimen}, spec: {policyName: p, validationActions: [Deny], paramRef: {name: p, parameterNotFoundAction: Deny}}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, spec: {group: example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: a, name: b}}}
