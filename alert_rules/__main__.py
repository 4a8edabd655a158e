from alert_rules.rendering import ROOT, rendered

for file, text in rendered().items():
    file.write_text(text, encoding="utf-8", newline="\n")
    print(f"wrote {file.relative_to(ROOT)}")
