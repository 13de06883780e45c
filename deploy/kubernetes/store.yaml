# Every replica follows this one store. It needs atomic renames and file locks, as NFS 4 has.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fraudscore-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
