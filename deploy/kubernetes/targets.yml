# A target's name becomes its "database" label. Each password_file is a key of the Secret named poolwatch.
targets:
  - name: main
    url: mysql://monitor@mysql:3306
    password_file: /run/secrets/poolwatch/main
