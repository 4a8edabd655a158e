from django.db import models


class Order(models.Model):
    note = models.TextField(null=True)


class Report(models.Model):
    pass
