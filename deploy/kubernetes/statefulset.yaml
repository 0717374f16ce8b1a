# Each replica is one server with one workspace, on a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stockade
spec:
  serviceName: stockade
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: stockade
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stockade
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would make every file of the workspace writable by its group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The volume's own top is root's, and git distrusts a repository that is another user's.
        - name: workspace
          image: localhost/stockade
          command: [mkdir, -p, /data/workspace]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { memory: 64Mi }
          volumeMounts:
            - { name: data, mountPath: /data }
      containers:
        - name: stockade
          image: localhost/stockade
          command: [tini, --, stockade]
          args:
            - mcp
            - --http
            - --host=0.0.0.0
            - --port=8000
            - --auth-token-file=/run/secrets/stockade/token
            - --server-name=$(POD).stockade
            - --server-name=$(POD).stockade.$(NAMESPACE)
            - --server-name=$(POD).stockade.$(NAMESPACE).svc
            - --server-name=$(POD).stockade.$(NAMESPACE).svc.cluster.local
            - --workspace=/data/workspace
            - --state-dir=/data/state
          env:
            - name: POD
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
          ports:
            - { name: mcp, containerPort: 8000 }
          # On a node that cannot confine, the pod never becomes ready.
          startupProbe:
            exec:
              command: [stockade, run, --workspace=/data/workspace, --state-dir=/data/state, --, "true"]
            periodSeconds: 2
            timeoutSeconds: 20
            failureThreshold: 5
          readinessProbe:
            httpGet: { path: /healthz, port: mcp }
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, since a build may take all of the pod's CPU.
          livenessProbe:
            httpGet: { path: /healthz, port: mcp }
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: token, mountPath: /run/secrets/stockade, readOnly: true }
            # For `stockade doctor`. Commands have their temp folder in /data/state.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 64Mi }
        - name: token
          secret:
            secretName: stockade-token
            defaultMode: 0440
            items:
              - { key: token, path: token }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
