# The API and the page. List this folder beside its parent, whose settings it uses.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml

labels:
  - pairs:
      app.kubernetes.io/name: iihum-serve
    includeSelectors: true
