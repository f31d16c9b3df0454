site_name: uplift-frames
site_description: Evaluate uplift models on pandas, polars and Spark frames, with confidence intervals.
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.integrate]
extra_css: [wide.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
nav:
  - Home: index.md
  - Guide:
      - scores.md
      - evaluation.md
      - experiments.md
      - designs.md
      - decisions.md
      - deployment.md
      - recipes.md
  - Look-up:
      - reference.md
      - glossary.md
      - gallery.md
      - migration.md
      - input.md
      - checks.md
      - rules.md
      - report.md
      - scale.md
      - spark.md
  - Evidence:
      - methods.md
      - coverage.md
      - performance.md
  - The project:
      - changelog.md
      - architecture.md
