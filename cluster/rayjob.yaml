# A corpus job on KubeRay 1.6 or later. Apply redis.yaml first, and fill in each CHANGE-ME.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: speado-punctuate
  namespace: speado
spec:
  entrypoint: >-
    python /opt/speado/jobs/punctuate.py s3://CHANGE-ME/kanripo -o s3://CHANGE-ME/punctuated
    --references redis://speado-redis:6379/0 --gpus 8
  backoffLimit: 2 # each retry resumes
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # it runs the driver, and no expert
      template:
        spec:
          containers:
            - name: ray-head
              image: &image CHANGE-ME/speado:0.1.0 # built from cluster/Dockerfile
              envFrom: &secrets
                - secretRef: { name: speado } # SPEADO_REDIS_PASSWORD, and the keys to the bucket
              securityContext: &unprivileged
                runAsNonRoot: true
                allowPrivilegeEscalation: false
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                envFrom: *secrets
                securityContext: *unprivileged
                resources:
                  limits: { cpu: "16", memory: 64Gi, nvidia.com/gpu: "1" }
