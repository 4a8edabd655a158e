from dashboards.rendering import FOLDER, rendered

for name, text in rendered().items():
    (FOLDER / name).write_text(text, encoding="utf-8", newline="\n")
    print(f"wrote {FOLDER.name}/{name}")
