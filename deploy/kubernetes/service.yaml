apiVersion: v1
kind: Service
metadata:
  name: fraudscore
spec:
  selector: {app: fraudscore}
  ports:
    - {name: http, port: 8000, targetPort: http}
