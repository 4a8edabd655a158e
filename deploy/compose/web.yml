# The status page needs a login on any listener but loopback. This is the hash of "demo-only".
basic_auth_users:
  demo: $2b$10$EnQu80iNF3VGbax09khzHOyBFw/0cSAnsscNMU3QUmO06gJps2.sm
