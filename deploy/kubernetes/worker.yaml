apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tunefleet-worker
spec:
  selector:
    matchLabels: {app: tunefleet-worker}
  template:
    metadata:
      labels: {app: tunefleet-worker}
    spec:
      automountServiceAccountToken: false
      # Their variables, such as TUNEFLEET_PORT, would be taken for settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Set this to the group that owns the nodes' cards: stat -c %g /dev/dri/renderD128
        supplementalGroups: [993]
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        intel.feature.node.kubernetes.io/gpu: "true"
      # SIGTERM drains: the running task is finished first.
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          image: tunefleet
          # With --devices, a worker that cannot open its cards exits and does not tune the CPU.
          args: [worker, --coordinator, "tcp://tunefleet-coordinator:7070", --key, /keys/worker.key,
                 --state, /tmp/state, --alive-file, /tmp/alive, --devices, xpu]
          env:
            - {name: HOME, value: /tmp}
            - {name: TUNEFLEET_LOCK_DIR, value: /tmp}
            # A card keeps its history when its pod is replaced.
            - name: TUNEFLEET_HOST_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          livenessProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/alive -mmin -2)"']
            initialDelaySeconds: 60
            periodSeconds: 30
          resources:
            # Compiling is the cost, so ask for many cores. Set the cards to what a host has, and
            # keep the device plugin's shared-dev-num at 1: a shared card cannot be timed.
            requests: {cpu: "16", memory: 32Gi}
            limits: {gpu.intel.com/xe: 4}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /keys, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: key
          secret:
            secretName: tunefleet-keys
            defaultMode: 0440
            items:
              - {key: worker.key, path: worker.key}
        - name: scratch
          emptyDir: {}
