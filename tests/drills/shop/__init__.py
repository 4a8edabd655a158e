"""A stock Django project, on the database in $DATABASE. It knows nothing of poolwatch."""
