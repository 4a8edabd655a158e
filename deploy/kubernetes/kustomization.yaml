apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [exporter.yaml, monitors.yaml, rules.yaml]

# Put in the registry to which you pushed the image.
images:
  - name: poolwatch
    newName: registry.example.com/poolwatch
    newTag: 0.1.0

# Add the label that your Prometheus selects rules and monitors by, such as kube-prometheus-stack's "release".
labels:
  - pairs:
      app.kubernetes.io/part-of: poolwatch

# The generated name changes with the content, so an edit restarts the exporter.
configMapGenerator:
  - name: poolwatch
    files: [targets.yml]
