# An application under `poolwatch run`: a pattern for your own Deployment, so kustomization.yaml leaves it out.
# Its image needs poolwatch installed beside it. It needs no monitor account.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      # For the PodMonitor in monitors.yaml. "database" is the name of its target in targets.yml.
      labels: {app.kubernetes.io/name: shop, poolwatch: enabled, database: main}
    spec:
      containers:
        - name: shop
          image: registry.example.com/shop:1.0.0
          command:
            - poolwatch
            - run
            - --web.listen-address=:10480
            # The status page: kubectl port-forward POD 10481
            - --web.listen-address=127.0.0.1:10481
            - --incidents.directory=/var/lib/poolwatch
            - --
          args: [gunicorn, "--bind=:8000", "shop:app"]
          env:
            - {name: OTEL_SERVICE_NAME, value: shop}
          ports:
            - {name: http, containerPort: 8000}
            - {name: poolwatch, containerPort: 10480}
          volumeMounts:
            - {name: incidents, mountPath: /var/lib/poolwatch}
      volumes:
        # It outlives a restart of the container, but not the pod.
        - name: incidents
          emptyDir: {sizeLimit: 16Mi}
