"""Small real services, and the incidents that befall them. `poolwatch demo` and the drills both stage these."""
