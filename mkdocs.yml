site_name: oplearn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search:
      separator: '[\s\-.,:()]+'  # so that Surrogate.interval is found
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
            show_signature_annotations: true
            show_object_full_path: true
            docstring_options: { warnings: false }
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - toc: { permalink: true }
hooks: [docs/formulas.py]
exclude_docs: "*.py*"
use_directory_urls: false
validation:
  links: { not_found: warn, anchors: warn, unrecognized_links: warn }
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
  - Reference: [reference.md, auto.md, networks.md, problems.md, results.md, speed.md, development.md]
