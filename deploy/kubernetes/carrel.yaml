# Three nodes. docs/cluster.md says how to make the secret `carrel`, and what to change here.
apiVersion: v1
kind: Namespace
metadata:
  name: carrel
  labels:
    # The baseline forbids the three settings that the container explains below.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: Service
metadata: { name: carrel, namespace: carrel }
spec:
  selector: { app: carrel }
  ports: [{ name: http, port: 8080 }]
---
apiVersion: v1
kind: Service
metadata: { name: carrel-nodes, namespace: carrel }
spec:
  clusterIP: None
  selector: { app: carrel }
  ports: [{ name: nodes, port: 7946 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: carrel, namespace: carrel }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: carrel } }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: carrel, namespace: carrel }
spec:
  podSelector: { matchLabels: { app: carrel } }
  ingress:
    - ports: [{ port: 8080 }]
    - ports: [{ port: 7946 }]
      from: [{ podSelector: { matchLabels: { app: carrel } } }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: carrel, namespace: carrel }
spec:
  replicas: 3
  serviceName: carrel-nodes
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: carrel } }
  template:
    metadata: { labels: { app: carrel } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # An unmasked /proc needs a user namespace.
      hostUsers: false
      # Enough to upload every running conversation's files.
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would change the modes of sandboxes' files.
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: carrel } }
      containers:
        - name: carrel
          image: carrel:latest
          args:
            - serve
            - --listen=0.0.0.0:8080
            # Whatever exposes the service beyond the cluster must add TLS.
            - --insecure
            - --node-address=$(POD_IP):7946
            - --bucket=$(BUCKET)
            - --secret-key=/etc/carrel/secret.key
            - --max-sandboxes=200
            - --log-format=json
          env:
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
          envFrom: [{ secretRef: { name: carrel } }]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: nodes, containerPort: 7946 }
          startupProbe:
            { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 150 }
          livenessProbe:
            { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe:
            { httpGet: { path: /readyz, port: http }, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2 }
          lifecycle:
            # So that the service has stopped sending requests before the port closes.
            preStop: { exec: { command: [sleep, "5"] } }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 16Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # The runtime's own profiles forbid making namespaces and mounting in them, and a
            # sandbox cannot mount its /proc where the container's is masked.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            procMount: Unmasked
          volumeMounts:
            - { name: state, mountPath: /var/lib/carrel }
            - { name: key, mountPath: /etc/carrel, readOnly: true }
      volumes:
        - name: key
          secret:
            secretName: carrel
            defaultMode: 0440
            items: [{ key: secret.key, path: secret.key }]
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
