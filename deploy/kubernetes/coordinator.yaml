apiVersion: v1
kind: Service
metadata:
  name: tunefleet-coordinator
spec:
  selector: {app: tunefleet-coordinator}
  ports:
    - {name: zeromq, port: 7070}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tunefleet-coordinator
spec:
  replicas: 1
  # A second coordinator waits for the first to end, so a rolling update would never finish.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: tunefleet-coordinator}
  template:
    metadata:
      labels: {app: tunefleet-coordinator}
    spec:
      automountServiceAccountToken: false
      # Their variables, such as TUNEFLEET_PORT, would be taken for settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: tunefleet
          args: [coordinator, --listen, "tcp://*:7070", --keys, /keys]
          env:
            - name: TUNEFLEET_DB
              valueFrom:
                secretKeyRef: {name: tunefleet-settings, key: database}
          ports:
            - containerPort: 7070
          # A bare TCP probe would be logged as a client without a key.
          readinessProbe:
            exec:
              command: [tunefleet, workers, --coordinator, "tcp://127.0.0.1:7070", --key, /keys/operator.key]
            periodSeconds: 10
            timeoutSeconds: 15
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: tunefleet-keys, defaultMode: 0440}
