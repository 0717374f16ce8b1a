apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stockade
resources:
  - namespace.yaml
  - statefulset.yaml
  - service.yaml
  - networkpolicy.yaml
images:
  # Set newName to where you pushed the image of deploy/Dockerfile.
  - name: localhost/stockade
    newName: localhost/stockade
    newTag: 0.1.0
