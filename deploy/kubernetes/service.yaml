# Headless: each pod is a workspace, so a client names its pod and is never balanced to another.
apiVersion: v1
kind: Service
metadata:
  name: stockade
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: stockade
  ports:
    - name: mcp
      port: 8000
      targetPort: mcp
