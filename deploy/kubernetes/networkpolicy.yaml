# Only labelled pods of this namespace reach the servers, and the servers reach nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stockade
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: stockade
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              stockade-client: "true"
      ports:
        - port: mcp
