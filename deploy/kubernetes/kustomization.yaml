apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml

labels:
  - pairs:
      app.kubernetes.io/name: iihum
    includeSelectors: true

# Any option of `iihum run`, as its variable. A change rolls the pods.
configMapGenerator:
  - name: iihum
    literals:
      - IIHUM_GROUP=iihum
      - IIHUM_INPUT_TOPIC=transactions
      - IIHUM_OUTPUT_TOPIC=patterns
  - name: iihum-config
    files: [iihum.toml]
