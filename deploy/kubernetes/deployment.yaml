apiVersion: apps/v1
kind: Deployment
metadata:
  name: iihum
spec:
  replicas: 2 # a leader and a standby; all state is in Kafka, so neither needs a volume or a fixed name
  strategy:
    rollingUpdate: # an old pod goes only once a new one has caught up
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 10
  progressDeadlineSeconds: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named iihum-metrics would overwrite IIHUM_METRICS_PORT
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: iihum
      containers:
        - name: worker
          image: iihum:0.3.0
          envFrom:
            - configMapRef:
                name: iihum
          env:
            - name: IIHUM_CONFIG
              value: /etc/iihum/config/iihum.toml
            - name: IIHUM_KAFKA_CONFIG
              value: /etc/iihum/kafka/client.properties
            - name: IIHUM_THREADS # else a search starts a thread for each core of the node
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          ports:
            - name: metrics
              containerPort: 9464
          # /healthz holds through recovery and broker outages, so no length of either gets a pod killed.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: # the worker takes its --max-memory from the limit
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/iihum/config, readOnly: true}
            - {name: kafka, mountPath: /etc/iihum/kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: iihum-config
        - name: kafka
          secret:
            secretName: iihum-kafka
            defaultMode: 288 # 0440
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
