apiVersion: apps/v1
kind: Deployment
metadata:
  name: fraudscore
spec:
  selector:
    matchLabels: {app: fraudscore}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: fraudscore}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Otherwise the Service named fraudscore would set FRAUDSCORE_PORT to tcp://...
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: fraudscore}
      containers:
        - name: fraudscore
          image: fraudscore:0.2.0
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            # The AWS_* variables by which the bucket is reached.
            - secretRef: {name: fraudscore-bucket}
          env:
            # A pod does not start without these three.
            - name: FRAUDSCORE_MODELS
              valueFrom:
                secretKeyRef: {name: fraudscore, key: models-url}
            - name: FRAUDSCORE_API_KEY
              valueFrom:
                secretKeyRef: {name: fraudscore, key: api-key}
            - name: FRAUDSCORE_DATABASE
              valueFrom:
                secretKeyRef: {name: fraudscore, key: postgresql-url}
            - name: FRAUDSCORE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: fraudscore, key: admin-token, optional: true}
            - name: FRAUDSCORE_REVIEW_TOKEN
              valueFrom:
                secretKeyRef: {name: fraudscore, key: review-token, optional: true}
          resources:
            requests: {cpu: "1", memory: 384Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          lifecycle:
            # Keep answering until the Service has stopped sending requests here.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
