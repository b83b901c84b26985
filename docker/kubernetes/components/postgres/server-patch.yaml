apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpufleet-server
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            - {name: DATABASE_URL, value: "postgres://gpufleet@gpufleet-postgres/gpufleet", valueFrom: null}
            # Outside the URL it needs no escaping.
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: gpufleet-server, key: postgres-password}
