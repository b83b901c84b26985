apiVersion: v1
kind: Service
metadata:
  name: gpufleet-server
  labels:
    app.kubernetes.io/name: gpufleet-server
    app.kubernetes.io/part-of: gpufleet
spec:
  selector: {app.kubernetes.io/name: gpufleet-server}
  ports:
    - {name: http, port: 8750, targetPort: http}
