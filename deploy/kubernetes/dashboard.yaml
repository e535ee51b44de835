apiVersion: v1
kind: Service
metadata:
  name: tunefleet-dashboard
spec:
  selector: {app: tunefleet-dashboard}
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tunefleet-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: {app: tunefleet-dashboard}
  template:
    metadata:
      labels: {app: tunefleet-dashboard}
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
        - name: dashboard
          image: tunefleet
          args: [dashboard, --listen, "0.0.0.0:8080"]
          env:
            - name: TUNEFLEET_DB
              valueFrom:
                secretKeyRef: {name: tunefleet-settings, key: dashboard-database}
            - name: TUNEFLEET_TOKEN
              valueFrom:
                secretKeyRef: {name: tunefleet-settings, key: dashboard-token}
          ports:
            - containerPort: 8080
          readinessProbe:
            httpGet: {path: /healthz, port: 8080}
          livenessProbe:
            tcpSocket: {port: 8080}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
