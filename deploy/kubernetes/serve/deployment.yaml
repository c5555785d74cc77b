apiVersion: apps/v1
kind: Deployment
metadata:
  name: iihum-serve
spec:
  replicas: 2 # each holds all the orders, and answers by itself
  strategy:
    rollingUpdate: # an old pod goes only once a new one has caught up
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 10
  progressDeadlineSeconds: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named iihum would overwrite IIHUM_PORT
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
              app.kubernetes.io/name: iihum-serve
      containers:
        - name: serve
          image: iihum:0.3.0
          args: [serve, --host, 0.0.0.0]
          envFrom:
            - configMapRef:
                name: iihum
          env:
            - name: IIHUM_CONFIG
              value: /etc/iihum/config/iihum.toml
            - name: IIHUM_KAFKA_CONFIG
              value: /etc/iihum/kafka/client.properties
            - name: IIHUM_THREADS # of the two cores, one searches and one answers
              value: "1"
            - name: IIHUM_TOKEN
              valueFrom:
                secretKeyRef: {name: iihum-serve, key: token}
          ports:
            - name: http
              containerPort: 8080
          # /healthz holds through recovery and broker outages, so no length of either gets a pod killed.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop: # answers until the Service has stopped sending
              exec: {command: [sleep, "5"]}
          resources: # it takes its --max-memory from the limit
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
