apiVersion: v1
kind: Service
metadata:
  name: iihum-serve
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
