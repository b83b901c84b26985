apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gpufleet-postgres
  labels: &labels
    app.kubernetes.io/name: gpufleet-postgres
    app.kubernetes.io/part-of: gpufleet
spec:
  serviceName: gpufleet-postgres
  selector:
    matchLabels: {app.kubernetes.io/name: gpufleet-postgres}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        # The image's `postgres`.
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: POSTGRES_USER, value: gpufleet}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: gpufleet-server, key: postgres-password}
            # A volume's top is root's, and may hold lost+found.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=gpufleet]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
