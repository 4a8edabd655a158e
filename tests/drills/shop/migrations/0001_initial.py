from django.db import migrations, models


class Migration(migrations.Migration):
    operations = tuple(
        migrations.CreateModel(name, [("id", models.AutoField(primary_key=True))]) for name in ("Order", "Report")
    )
