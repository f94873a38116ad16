site_name: detexplain
strict: true
use_directory_urls: false
theme:
  name: material
  font: false # so that the built site makes no request
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_options:
              warnings: false # a study's other keywords are described once, by its --help
nav:
  - index.md
  - Guides:
      - audit.md
      - field.md
      - diagnose.md
      - repair.md
      - compare.md
      - explain.md
      - report.md
      - view.md
      - sweep.md
      - reproduce.md
      - models.md
      - inputs.md
      - engines.md
  - Methods:
      - methods/README.md
      - methods/hsic-parts.md
      - methods/hsic-search.md
      - methods/hsic-focus.md
      - methods/hsic.md
      - methods/baselines.md
      - methods/audit.md
      - methods/field.md
      - methods/diagnosis.md
      - methods/verdicts.md
      - metrics.md
  - Evidence:
      - results.md
      - benchmarks.md
      - checks.md
  - Reference:
      - glossary.md
      - reference.md
      - api.md
      - formats.md
      - privacy.md
      - upgrade.md
      - contributing.md
