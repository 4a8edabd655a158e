# Everyone on the machine can read this file, so keep passwords out of it.
targets:
  - name: main
    url: mysql://monitor@127.0.0.1:3306
    password_file: /run/credentials/poolwatch.service/password
