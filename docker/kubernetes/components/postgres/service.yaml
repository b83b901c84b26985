apiVersion: v1
kind: Service
metadata:
  name: gpufleet-postgres
spec:
  selector: {app.kubernetes.io/name: gpufleet-postgres}
  ports:
    - {name: postgres, port: 5432}
