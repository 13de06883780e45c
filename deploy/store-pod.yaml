# A short-lived pod on the store, to give it its first model or to mend it while no replica runs.
apiVersion: v1
kind: Pod
metadata:
  name: fraudscore-store
spec:
  enableServiceLinks: false
  automountServiceAccountToken: false
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: fraudscore
      image: fraudscore:0.1.0
      command: [sleep, "3600"]
      env:
        - {name: FRAUDSCORE_MODELS, value: /models}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: store, mountPath: /models}
  volumes:
    - name: store
      persistentVolumeClaim: {claimName: fraudscore-store}
