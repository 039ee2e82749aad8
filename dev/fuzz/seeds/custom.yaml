apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns: [{name: A, type: string, jsonPath: '.a[?(@.b=="c")].b'}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          a:
            type: array
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [b]
            items: {type: object, required: [b], properties: {b: {type: string, pattern: '^[a-z]+$', format: hostname}}}
          c: {type: integer, default: 2, multipleOf: 2, anyOf: [{minimum: 0}]}
---
{kind: Widget, metadata: {name: one}, a: [{b: c}]}
