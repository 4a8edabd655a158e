import json
import os
import sys

sys.modules["psycopg"] = None  # Django prefers it to psycopg2.

ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {"default": json.loads(os.environ["DATABASE"])}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["tests.drills.shop"]
ROOT_URLCONF = "tests.drills.shop.views"
