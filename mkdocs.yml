site_name: oplearn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            docstring_options: { warnings: false }
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - toc: { permalink: true }
extra_javascript: [https://unpkg.com/mathjax@3/es5/tex-mml-chtml.js]
validation:
  links: { not_found: info }  # some lead to files of the repository. tests/test_docs.py checks all.
nav:
  - index.md
  - Tutorials: [guide.md, shapes.md, design.md, course.md]
  - How-to:
      - files.md
      - fields.md
      - meshes.md
      - time.md
      - training.md
      - physics.md
      - models.md
      - report.md
      - trust.md
      - exploring.md
      - inversion.md
      - saving.md
      - export.md
      - tuning.md
      - clusters.md
      - coming-from.md
  - Reference: [reference.md, auto.md, networks.md, problems.md, results.md, speed.md, development.md]
