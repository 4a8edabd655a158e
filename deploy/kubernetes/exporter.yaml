apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolwatch
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: poolwatch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: poolwatch}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise fill the environment with POOLWATCH_ variables for the Service.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: poolwatch
          image: poolwatch
          args:
            - serve
            - --config.file=/etc/poolwatch/targets.yml
            - --web.listen-address=:10480
            # The status page: kubectl port-forward deployment/poolwatch 10481
            - --web.listen-address=127.0.0.1:10481
            - --incidents.directory=/var/lib/poolwatch
          ports:
            - {name: metrics, containerPort: 10480}
          # Neither path depends on a database: one that is down is when the exporter must stay up.
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/poolwatch, readOnly: true}
            - {name: passwords, mountPath: /run/secrets/poolwatch, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: incidents, mountPath: /var/lib/poolwatch}
      volumes:
        - name: config
          configMap: {name: poolwatch}
        - name: passwords
          secret: {secretName: poolwatch, defaultMode: 0440}
        - name: scratch
          emptyDir: {sizeLimit: 16Mi}
        # It outlives a restart of the container, but not the pod.
        - name: incidents
          emptyDir: {sizeLimit: 16Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: poolwatch
  labels: {app.kubernetes.io/name: poolwatch}
spec:
  selector: {app.kubernetes.io/name: poolwatch}
  ports:
    - {name: metrics, port: 10480, targetPort: metrics}
