# A group of workers on one topic. docs/deployment.md says what to change, and why it is set up like this.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: idestream
  labels:
    app.kubernetes.io/name: idestream
spec:
  replicas: 2 # more than the topic's partitions would stay idle
  selector:
    matchLabels:
      app.kubernetes.io/name: idestream
  strategy:
    type: Recreate # an older release cannot read a newer one's checkpoints, so the two must not overlap
  template:
    metadata:
      labels:
        app.kubernetes.io/name: idestream
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      # A Service called idestream would set IDESTREAM_PORT, which the command takes for --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # a clean stop commits a checkpoint
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example/idestream:0.2.0 # built from deploy/Dockerfile
          args:
            - consume
            - --bootstrap-servers=kafka:9092
            - --topic=readings
            - --group=readings-clusters
            - --port=8000 # the live page, on the pod's loopback: reach it with kubectl port-forward
            - --metrics-host=0.0.0.0
            - --metrics-port=9100
          envFrom:
            - secretRef: # for IDESTREAM_KAFKA_SASL_PASSWORD, IDESTREAM_NOTIFY and the like
                name: idestream
                optional: true
          ports:
            - name: metrics
              containerPort: 9100
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 12 # two minutes, since a busy worker can be slow to answer
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 768Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
---
# For a Prometheus that finds its targets through Services. It names every pod, and has the metrics' port only.
apiVersion: v1
kind: Service
metadata:
  name: idestream
  labels:
    app.kubernetes.io/name: idestream
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the alert WorkerNotReady needs the metrics of just those pods
  selector:
    app.kubernetes.io/name: idestream
  ports:
    - name: metrics
      port: 9100
      targetPort: metrics
