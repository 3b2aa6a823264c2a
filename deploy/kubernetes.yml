# Replicas of one model, as a pool of the Gateway API Inference Extension. The cluster needs the extension,
# a Gateway named inference-gateway, and an endpoint picker for this pool as the Service snapserve-epp.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: snapserve
spec:
  replicas: 2
  selector:
    matchLabels: { app: snapserve }
  template:
    metadata:
      labels: { app: snapserve }
    spec:
      automountServiceAccountToken: false
      # A Service named snapserve would otherwise set SNAPSERVE_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: snapserve
          # Built from deploy/docker/Dockerfile; name your registry.
          image: snapserve:0.1.0
          args: [serve, "ibm-granite/granite-4.0-350m:Q8_0"]
          env:
            # The picker reads vLLM's three gauges, and has no key.
            - { name: SNAPSERVE_METRICS_PREFIX, value: "vllm:" }
            - { name: SNAPSERVE_PUBLIC_METRICS, value: "true" }
            - { name: SNAPSERVE_KEEPALIVE, value: "-1" }
            - { name: SNAPSERVE_DRAIN_TIMEOUT, value: "30" }
            - { name: SNAPSERVE_LOG_FORMAT, value: json }
            - name: SNAPSERVE_API_KEY
              valueFrom:
                secretKeyRef: { name: snapserve, key: api-key }
          ports:
            - { name: http, containerPort: 18181 }
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 2
          lifecycle:
            # The port closes on SIGTERM, so the gateway must hear first that the pod is going.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { cpu: "4", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: snapserve
spec:
  selector:
    matchLabels: { app: snapserve }
  targetPorts:
    - number: 18181
  endpointPickerRef:
    name: snapserve-epp
    port: { number: 9002 }
    failureMode: FailOpen
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: snapserve
spec:
  parentRefs:
    - name: inference-gateway
  rules:
    - matches:
        - path: { type: PathPrefix, value: /v1 }
      backendRefs:
        - { group: inference.networking.k8s.io, kind: InferencePool, name: snapserve }
      timeouts: { request: 1h }
