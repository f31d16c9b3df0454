site_name: uplift-frames
site_description: Evaluate uplift models on pandas, polars and Spark frames, with intervals.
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
  - Guides:
      - tutorial.md
      - decisions.md
      - rules.md
      - report.md
      - uncertainty.md
      - gallery.md
      - recipes.md
      - spark.md
      - migration.md
  - Look-up:
      - reference.md
      - definitions.md
      - input.md
      - methods.md
  - Measurements:
      - coverage.md
      - performance.md
      - scale.md
  - Contributing:
      - changelog.md
      - architecture.md
