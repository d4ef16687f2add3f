# The reference index on Kubernetes, where it outlives each job's cluster, and the fence around the namespace.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: speado-redis
  namespace: speado
spec:
  serviceName: speado-redis
  selector:
    matchLabels: { app: speado-redis }
  template:
    metadata:
      labels: { app: speado-redis }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 1000 }
      containers:
        - name: redis
          image: CHANGE-ME/speado:0.1.0
          command: [start-redis, /data, 0.0.0.0] # the pod's own address
          env:
            - name: SPEADO_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: speado, key: SPEADO_REDIS_PASSWORD }
          resources:
            limits: { cpu: "2", memory: 16Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: speado-redis
  namespace: speado
spec:
  type: ClusterIP
  selector: { app: speado-redis }
  ports:
    - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: speado-only
  namespace: speado
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
    - from: # KubeRay's operator asks the head how the job is doing
        - namespaceSelector: {}
          podSelector:
            matchLabels: { app.kubernetes.io/name: kuberay-operator }
      ports:
        - port: 8265
