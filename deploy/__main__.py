from deploy.prometheus_rule import FILE, rendered

FILE.write_text(rendered(), encoding="utf-8", newline="\n")
print(f"wrote deploy/kubernetes/{FILE.name}")
