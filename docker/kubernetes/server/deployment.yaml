apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpufleet-server
  labels: &labels
    app.kubernetes.io/name: gpufleet-server
    app.kubernetes.io/part-of: gpufleet
spec:
  replicas: 2
  # A new release migrates the database, which no old server may be using then.
  strategy: {type: Recreate}
  selector: &selector
    matchLabels: {app.kubernetes.io/name: gpufleet-server}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Requests in flight get ten seconds.
      terminationGracePeriodSeconds: 15
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: *selector}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: gpufleet-server
          envFrom:
            - configMapRef: {name: gpufleet-server}
          env:
            - name: GPUFLEET_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: gpufleet-server, key: admin-token}
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: gpufleet-server, key: database-url}
          ports:
            - {name: http, containerPort: 8750}
          # Nothing is answered until a large fleet has loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # While Postgres is unreachable, plans are still answered from memory.
          readinessProbe:
            httpGet: {path: "/readyz?allow_stale=true", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
